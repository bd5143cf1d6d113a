//! Packages that have only a source archive.

use sha2::{Digest, Sha256};

use super::*;

with_each_installer!(a_dependency_is_built_and_no_older_version_is_taken_to_avoid_it);
on_each_sandbox!(a_build_has_its_tools_and_nothing_of_the_hosts);

impl Shop<'_> {
    /// Its backend runs `code`, and gives a module with the `VALUE` that this sets.
    fn source(&self, name: &str, version: &str, code: &str) -> PathBuf {
        let stem = format!("{name}-{version}");
        let settings = "[build-system]\nrequires = ['tiny-leaf']\nbuild-backend = 'backend'\nbackend-path = ['.']";
        let backend = format!(
            "import json, os, subprocess, sys\n\
            def get_requires_for_build_wheel(settings=None): return ['tiny-root']\n\
            def build_wheel(folder, *_):\n print('noise')\n {code}\n \
            files = json.dumps({{'{name}.py': f'VALUE = {{VALUE!r}}'}})\n \
            subprocess.run([sys.executable, 'make_wheel.py', folder, '{stem}-py3-none-any', files])\n \
            return '{stem}-py3-none-any.whl'"
        );
        self.world.write(&format!("{stem}/pyproject.toml"), settings);
        self.world.write(&format!("{stem}/backend.py"), backend);
        self.world.write(&format!("{stem}/make_wheel.py"), legible(project("tests/servers/make_wheel.py")));
        let archive = self.world.path(&format!("wheels/{stem}.tar.gz"));
        self.world.program("tar").arg("-czf").arg(&archive).args(["-C", "..", &stem]).exits(0);
        archive
    }
}

fn a_dependency_is_built_and_no_older_version_is_taken_to_avoid_it(shop: &Shop<'_>) {
    shop.source("tiny_source", "1.0", "VALUE = 1");
    shop.source("tiny_source", "2.0", "VALUE = 2");
    shop.wheel("tiny_top-1.0", json!({}), &[]);
    shop.wheel("tiny_top-2.0", json!({}), &["tiny_source<2"]);
    let installed = shop.agent().ok("print(runtime.install('tiny-top'))\nimport tiny_source\ntiny_source.VALUE");
    assert_eq!(installed, "{'tiny-top': '2.0'}\n1");
}

fn a_build_has_its_tools_and_nothing_of_the_hosts(world: &World) {
    let Some(shop) = Shop::with_uv(world) else { return };
    let private = world.write("work/private.txt", "");
    let code =
        format!("import glob, tiny_root; VALUE = [tiny_root.ANSWER, glob.glob({:?})]", private.with_file_name("*"));
    shop.source("tiny_source", "1.0", &code);
    let mut agent =
        Agent::start(&mut shop.sandbook(&["--headless", "--allow-package", "tiny-source", "--files", "read"]));
    assert_eq!(agent.ok("%pip install -q tiny-source\nimport tiny_source\ntiny_source.VALUE"), "[42, []]");
    agent.error("import tiny_root");
}

#[test]
fn a_source_archive_is_upgraded_checked_against_its_hash_and_may_fail_to_build() {
    let world = World::new();
    let Some(shop) = Shop::with_uv(&world) else { return };
    let archive = shop.source("tiny_source", "1.0", "VALUE = 1");
    let with_hash = |hash: &str| {
        format!("open('r.txt', 'w').write('tiny-source==1.0 --hash=sha256:{hash}')\n%pip install -r r.txt")
    };
    let mut agent = shop.agent();
    agent.error(&with_hash(&"0".repeat(64))).has("none of the given hashes");
    agent.ok(&with_hash(&hex::encode(Sha256::digest(std::fs::read(archive).unwrap()))));
    shop.source("tiny_source", "2.0", "VALUE = 2");
    agent.ok("runtime.install('tiny-source', upgrade=True)").has("2.0");
    shop.source("tiny_broken", "1.0", "sys.exit('no compiler')");
    agent.error("%pip install tiny-broken").has("tiny-broken has no wheel").has("no compiler");
}
