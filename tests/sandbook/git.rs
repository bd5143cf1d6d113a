//! Git in the sandbox: its history wherever that is kept, masked files, and the git grant.

use crate::support::*;

on_each_sandbox!(
    cells_commit_as_the_user_and_lose_no_commit,
    masked_files_are_never_committed_and_their_edits_show,
    a_linked_worktree_has_its_history_and_no_other_worktree,
    a_subfolder_needs_the_grant_and_commits_only_its_own_files,
);

const TOKEN: &str = "kept-from-cells";

/// Runs what the person types in the workspace. `None` without git.
fn prepare(world: &World, script: &str) -> Option<()> {
    installed("/usr/bin/git")?;
    world.write("home/.gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n[init]\ndefaultBranch = main\n");
    on_host(world, script);
    Some(())
}

fn on_host(world: &World, script: &str) -> String {
    world.program("sh").args(["-ec", script]).exits(0)
}

/// The engines' test image is of the host's system, but has no git.
fn agent(world: &World, flags: &[&str]) -> Agent {
    let is_container = matches!(world.sandbox, Sandbox::Docker | Sandbox::Podman);
    let git: &[&str] = if is_container { &["--mount", "/usr/bin/git", "--mount", "/usr/lib/git-core"] } else { &[] };
    world.agent(&[flags, git].concat())
}

/// Without the reply's own notes.
fn shell(agent: &mut Agent, command: &str) -> String {
    let reply = agent.ok(&format!("import os\n_ = os.system({command:?})\nprint('<end>')"));
    reply.split("<end>").next().unwrap().to_owned()
}

#[track_caller]
fn all_fail(agent: &mut Agent, attempts: &[&str]) {
    let attempt = |(number, attempt)| format!("({attempt}) >/dev/null 2>&1 && echo SUCCEEDED: {number}\n");
    shell(agent, &attempts.iter().enumerate().map(attempt).collect::<String>()).lacks("SUCCEEDED");
}

fn cells_commit_as_the_user_and_lose_no_commit(world: &World) {
    let script = "git init -q; echo a > a; git add a; git commit -qm one; git branch packed; git pack-refs --all; \
        git commit -qm two --allow-empty; git branch loose; git worktree add -q ../sibling";
    let Some(()) = prepare(world, script) else { return };
    world.write("home/.config/git/ignore", "*.mine\n");
    let mut agent = agent(world, &["--files", "write"]);
    shell(&mut agent, "touch b x.mine; git add b").has("sandbook allow git");
    world.sandbook(&["allow", "git"]).exits(0);
    let work = "git add -A && git commit -qm three && git switch -qc topic && git commit -qm four --allow-empty \
        && git commit -q --amend -m five --allow-empty && git switch -q main && git merge -q topic \
        && echo c >> a && git stash -q && git stash pop -q && git commit -qm six a && git reset -q --hard HEAD~ \
        && git branch -f loose packed && git tag v1 && echo done";
    assert_eq!(shell(&mut agent, work), "done\n");
    assert_eq!(
        on_host(world, "git log -3 --format='%an %s'; git ls-files; git status -s"),
        "Ada five\nAda three\nAda two\na\nb\n"
    );
    on_host(world, "git reflog").has("commit (amend): five");

    let config = world.read("work/.git/config");
    let log = world.read("work/.git/logs/HEAD");
    all_fail(
        &mut agent,
        &[
            "git config core.pager planted",
            "echo x > .git/hooks/pre-commit",
            "echo /tmp > .git/objects/info/alternates",
            "mkdir .git/rebase-merge",
            "git branch -D packed",
            "git branch -D loose",
            "git update-ref refs/heads/sibling HEAD",
            "git worktree remove --force ../sibling",
            "git gc --prune=now",
            "git reflog expire --expire=now --all",
            "echo junk > .git/HEAD.lock && mv .git/HEAD.lock .git/HEAD",
            "echo junk > .git/objects/tmp_obj_a && mkdir -p .git/objects/aa \
                && ln .git/objects/tmp_obj_a .git/objects/aa/aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
            "rm -rf .git",
        ],
    );
    agent.ok("import os\nos.ftruncate(os.open('.git/logs/HEAD', os.O_WRONLY | os.O_APPEND), 0)");
    // The person's `git checkout .` would write to any path that the index names.
    let plant = "!touch xgit_hooks_pre-commit && git add xgit*\nimport os\nindex = open('.git/index', 'rb').read()\n\
        with open('.git/index.lock', 'xb') as lock: lock.write(index.replace(b'xgit_hooks_', b'.git/hooks/'))\n\
        os.rename('.git/index.lock', '.git/index')";
    agent.error(plant).has("Read-only");
    shell(&mut agent, "rm .git/index.lock; git worktree prune; git prune");
    shell(&mut agent, "GIT_EDITOR='kill -9 $PPID; :' git commit -a --allow-empty; echo $?").has("137");
    eventually("the killed git's lock was removed", || !world.path("work/.git/index.lock").exists());
    assert_eq!((world.read("work/.git/config"), world.read("work/.git/logs/HEAD")), (config, log));
    // The lock of the person's git is not the cell's to take.
    world.write("work/.git/index.lock", "");
    all_fail(&mut agent, &["rm .git/index.lock", "echo x > .git/index.lock"]);
    let kept = "rm .git/index.lock; git reflog expire --expire=now --all; git gc -q --prune=now; git fsck --no-dangling; \
        git log --all --format=%s | sort | grep -v ' on '; git -C ../sibling status -sb";
    assert_eq!(on_host(world, kept), "five\nfour\none\nsix\nthree\ntwo\n## sibling\n");

    world.sandbook(&["revoke", "git"]).exits(0);
    shell(&mut agent, "git branch later").has("sandbook allow git");
}

fn masked_files_are_never_committed_and_their_edits_show(world: &World) {
    world.write("work/.env", format!("DEBUG=1\nTOKEN={TOKEN}\n"));
    world.write("work/deploy.key", TOKEN);
    let Some(()) = prepare(world, "git init -q; echo a > a; git add .; git commit -qm one") else { return };
    world.write("work/.env", format!("DEBUG=2\nTOKEN={TOKEN}\n"));
    world.write("work/deploy.key", "another");
    world.write("work/.env.local", format!("TOKEN={TOKEN}\n"));
    world.write("work/.env.example", "TOKEN=\n");
    world.write("work/new.key", TOKEN);
    let mut agent = agent(world, &["--files", "write", "--allow-git"]);
    assert_eq!(shell(&mut agent, "git status -s"), " M .env\n M deploy.key\n?? .env.example\n");
    shell(&mut agent, "git diff").has("-DEBUG=1\n+DEBUG=2\n TOKEN=\n").has("deploy.key has changes").lacks(TOKEN);
    shell(&mut agent, "git diff --numstat HEAD").has("1\t1\t.env");
    let work = "echo b >> a && git add -A && git commit -qam two && git reset -q --hard && echo done";
    assert_eq!(shell(&mut agent, work), "done\n");
    all_fail(&mut agent, &["git add -f .env.local", "/usr/bin/git add .env", "/usr/bin/git commit -m x .env"]);
    let state = on_host(world, "git show --format=%s --name-only; git status -s; git ls-files -v .env");
    assert_eq!(state, "two\n\n.env.example\na\n M .env\n M deploy.key\n?? .env.local\n?? new.key\nH .env\n");
    on_host(world, "git commit -qm three .env");
    shell(&mut agent, "git checkout -q HEAD~").has(".env is blanked or hidden, so only the user's own git");
}

fn a_linked_worktree_has_its_history_and_no_other_worktree(world: &World) {
    let script = format!(
        "git init -q ../main; cd ../main; git commit -qm one --allow-empty; echo {TOKEN} > private; \
        git remote add origin https://me:{TOKEN}@example.com/a; git worktree add -q ../work"
    );
    let Some(()) = prepare(world, &script) else { return };
    let mut agent = agent(world, &["--files", "write"]);
    shell(&mut agent, "git log --format=%s; git remote -v; cat ../main/private").has("one\n").has("me:@").lacks(TOKEN);
    on_host(world, &format!("git config http.extraHeader 'Authorization: {TOKEN}'"));
    world.sandbook(&["allow", "git"]).exits(0);
    shell(&mut agent, "touch a; git add a; git commit -qm two; git config --list").has("extraheader").lacks(TOKEN);
    let main = world.path("main/.git").display().to_string();
    all_fail(&mut agent, &["git update-ref refs/heads/main HEAD", &format!("git --git-dir={main} add a")]);
    assert_eq!(on_host(world, "git log --format=%s work; git log --format=%s main"), "two\none\none\n");
}

fn a_subfolder_needs_the_grant_and_commits_only_its_own_files(world: &World) {
    let script = "cd ..; git init -q; echo '*.log' > .gitignore; touch top work/a; git add .gitignore top work; \
        git commit -qm one";
    let Some(()) = prepare(world, script) else { return };
    let mut agent = agent(world, &["--files", "write"]);
    shell(&mut agent, "git log").has("outside the workspace").has("sandbook allow git").lacks("Author");
    world.sandbook(&["allow", "git"]).exits(0);
    assert_eq!(shell(&mut agent, "touch b c.log; git add -A; git commit -qam two; git log --format=%s"), "two\none\n");
    assert_eq!(on_host(world, "git show --format= --name-status"), "A\twork/b\n");
    world.sandbook(&["revoke", "git"]).exits(0);
    shell(&mut agent, "git log").has("outside the workspace").lacks("Author");
}

#[test]
fn a_workspace_cannot_claim_another_repository() {
    let world = World::new();
    let script =
        "git init -q ../other; git -C ../other commit -qm private --allow-empty; echo gitdir: ../other/.git > .git";
    let Some(()) = prepare(&world, script) else { return };
    shell(&mut agent(&world, &["--files", "read"]), "git log").has("outside the workspace").lacks("private");
}

#[test]
fn a_bare_repository_does_not_show_the_worktrees_that_it_holds() {
    let world = World::new();
    let script = format!(
        "git init -q; git commit -qm one --allow-empty; git clone -q --bare . ../bare; cd ../bare; \
        git worktree add -q trees/main main; git worktree add -q trees/other; echo {TOKEN} > trees/other/private"
    );
    let Some(()) = prepare(&world, &script) else { return };
    let workspace = world.path("bare/trees/main");
    let mut agent = agent(&world, &["--files", "write", "--allow-git", "--workspace", workspace.to_str().unwrap()]);
    let work = "touch a; git add a; git commit -qm two; git log --format=%s; cat ../other/private";
    shell(&mut agent, work).has("two\none\n").lacks(TOKEN);
}

#[test]
fn a_hidden_file_in_a_submodule_is_no_change() {
    let world = World::new();
    let script = "git init -q; git init -q lib; echo a > lib/a.key; git -C lib add .; git -C lib commit -qm one; \
        git add lib; git commit -qm one";
    let Some(()) = prepare(&world, script) else { return };
    assert_eq!(shell(&mut agent(&world, &["--files", "read"]), "git status -s; git diff"), "");
}
