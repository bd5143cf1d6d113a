//! `sandbook diff` gives what `git apply` takes.

use std::os::unix::ffi::OsStrExt;

use super::*;

const CHANGES: &str = r#"import os
def write(name, content):
    with open(name, 'wb') as file: file.write(content)
write('long.txt', b''.join(b'%d\n' % n for n in range(-2, 60) if n % 20 != 9) + b'no end')
write('with space.txt', b'a\r\nB\r\nlone\rreturn\n')
write(b'\xff "odd"\n', b'caf\xe9\n')
write('picture.bin', bytes(range(256)) * 3)
write('new.bin', b'\0')
write('empty', b'')
write('emptied', b'')
os.remove('gone')
os.rename('old name', 'new name')
os.chmod('script', 0o755)
os.remove('becomes-link')
os.symlink('long.txt', 'becomes-link')
"#;

#[test]
fn a_diff_applies_in_both_directions_also_below_the_top_of_a_repository() {
    let world = World::new();
    let Some(git) = installed("git") else { return };
    world.program(&git).args(["init", "-q", ".."]).exits(0);
    world.write("work/long.txt", (0..50).map(|number| format!("{number}\n")).collect::<String>());
    world.write("work/with space.txt", "a\r\nb\r\nlone\rreturn\n");
    world.write("work/picture.bin", [0, 1, 2]);
    std::fs::write(world.path("work").join(std::ffi::OsStr::from_bytes(b"\xff \"odd\"\n")), b"th\xe9\n").unwrap();
    for name in ["emptied", "gone", "old name", "script", "becomes-link"] {
        world.write(&format!("work/{name}"), name);
    }
    let before = Snapshot::of(&world);
    let mut agent = writer(&world);
    agent.ok(CHANGES);
    let apply = |words: &[&str], flags: &[&str]| {
        let patch = world.write("change.patch", world.sandbook(words).output().unwrap().stdout);
        world.program(&git).args(["apply", "--whitespace=nowarn"]).args(flags).arg(patch).exits(0);
    };
    let after = Snapshot::of(&world);
    apply(&["diff"], &["--reverse"]);
    before.assert_is_back(&world, "after the reverse");
    apply(&["diff", "1"], &[]);
    after.assert_is_back(&world, "after the patch");

    agent.ok("write('long.txt', b'short')\nos.remove('new.bin')\nwrite('gone', b'back')");
    command(&world, "diff", 0).lacks("with space");
    apply(&["diff", "--all"], &["--reverse"]);
    before.assert_is_back(&world, "after the reverse of all");
    command(&world, "diff 9", 1).has("cell 9");
}

#[test]
fn a_diff_follows_files_that_move_with_their_folders_or_change_modes() {
    let Some(git) = installed("git") else { return };
    for cells in [
        &["mv a c", "sed -i s/x/X/ c/x; echo more >> c/y", "mv c d"][..],
        &["echo new > a/z", "chmod +x a/x a/z", "echo more >> a/x; mv a c"],
        &["mv a a.old; mkdir a; echo new > a/x"],
        &["mv a c; mv b a; mv c b"],
        &["rm -r b; mv a b"],
        &["touch a/x", "mv a c", "touch c/y"],
    ] {
        let world = World::new();
        for file in ["a/x", "a/y", "b/x"] {
            world.write(&format!("work/{file}"), file);
        }
        let before = Snapshot::of(&world);
        let mut agent = writer(&world);
        for cell in cells {
            agent.ok(&format!("!{cell}"));
        }
        let after = Snapshot::of(&world);
        let patch = world.write("change.patch", command(&world, "diff --all", 0));
        for (flags, wanted) in [(&["--reverse"][..], before), (&[], after)] {
            world.program(&git).args(["apply", "--whitespace=nowarn"]).args(flags).arg(&patch).exits(0);
            wanted.assert_is_back(&world, &format!("{cells:?} {flags:?}"));
        }
    }
}

#[test]
fn a_diff_that_lacks_a_file_warns_of_it() {
    let world = World::new();
    writer(&world).ok("open('large.bin', 'w').truncate(17 << 20)");
    command(&world, "diff", 0).has("The diff lacks the changes to large.bin");
}
