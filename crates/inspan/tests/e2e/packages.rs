//! Detected setups with the real pip, npm and cargo, and a mirror that has one tiny package.

use inspan_testkit::TestHome;
use inspan_testkit::registry_mirror::RegistryMirror;
use serde_json::json;

use crate::test_home;

/// It needs nothing from a registry. Like setuptools, it installs a module that holds the path.
const BUILD_BACKEND: &str = r#"
import os, zipfile

def wheel(directory, name, files, metadata=""):
    file = f"{name}-1-py3-none-any.whl"
    files[f"{name}-1.dist-info/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n{metadata}"
    files[f"{name}-1.dist-info/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[f"{name}-1.dist-info/RECORD"] = ""
    with zipfile.ZipFile(os.path.join(directory, file), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return file

def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    files = {
        "own.pth": "import own_finder\n",
        "own_finder.py": f"import sys; sys.path.append({os.path.abspath('src')!r})\n",
        "own-1.dist-info/entry_points.txt": "[console_scripts]\ncheck-own = own:check\n",
    }
    return wheel(wheel_directory, "own", files, "Requires-Dist: tiny\n")

build_wheel = build_editable
"#;

fn with_mirror() -> (TestHome, RegistryMirror) {
    let s = test_home();
    let mirror = RegistryMirror(s.path("mirror"));
    s.link_toolchains();
    mirror.serve(&s);
    s.configure("check_rounds = 0\nsandbox_caches = []");
    (s, mirror)
}

/// `source` holds `40 + …`, and the check wants that to be 42. The tasks' directories have names of
/// one length, as a file that changes and keeps its size and time is the easiest to miss.
fn later_tasks_are_warm_and_tested_on_their_own_code(s: &TestHome, source: &str, check: &str) {
    s.sh("git add .; git commit -qm project");
    let add =
        |work: &str, flags: &str| s.add(work, &format!("--title task --check '{check}' {flags}"));
    let sets_up = |task: serde_json::Value| task["runs"][0]["step"] == "setup";
    // Its workspace stays, with the right code in it.
    let first = add("touch first", "");
    s.ask(first, "approval");
    assert!(sets_up(s.show(first)));

    let wrong = add(&format!("sed -i s/40/41/ {source}"), "--auto-land");
    inspan_testkit::assert_has!(s.ask(wrong, "exhausted")["detail"], "wrong answer");
    assert!(!sets_up(s.show(wrong)));

    assert!(!sets_up(s.reaches(add("touch right", "--auto-land"), "done")));
    assert_eq!(s.sh("git show --format= --name-only | grep -v '^Cargo.lock'"), "right");

    // Nothing touches the source in this one's workspace.
    s.sh(&format!("sed -i s/40/41/ {source}; git commit -qam wrong"));
    inspan_testkit::assert_has!(
        s.ask(add("touch late", "--auto-land"), "exhausted")["detail"],
        "wrong answer"
    );
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn an_editable_install_names_the_tasks_own_tree() {
    let (s, mirror) = with_mirror();
    s.write("repo/backend.py", BUILD_BACKEND);
    s.write(
        "repo/pyproject.toml",
        "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n",
    );
    s.write(
        "repo/src/own.py",
        "import tiny\ndef check():\n    assert 40 + tiny.TWO == 42, 'wrong answer'\n",
    );
    let wheels = mirror.wheels();
    s.sh(&format!(r#"python3 -B -c 'import backend; backend.wheel({wheels:?}, "tiny", {{"tiny.py": "TWO = 2"}})'"#));
    later_tasks_are_warm_and_tested_on_their_own_code(&s, "src/own.py", "check-own");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn cargo_compiles_a_dependency_once_and_the_tasks_own_code_each_time() {
    let (s, mirror) = with_mirror();
    s.write("tiny-1.0.0/Cargo.toml", "[package]\nname = 'tiny'\nversion = '1.0.0'\n");
    s.write("tiny-1.0.0/src/lib.rs", "pub const TWO: u8 = 2;");
    s.sh("cd $ROOT; tar -czf tiny.crate tiny-1.0.0");
    let entry = json!({"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}});
    mirror.add_crate(entry, &s.path("tiny.crate"));
    s.write(
        "repo/Cargo.toml",
        "[package]\nname = 'own'\nedition = '2021'\n[dependencies]\ntiny = '1'\n",
    );
    s.write(
        "repo/src/lib.rs",
        "#[test] fn sums() { assert!(40 + tiny::TWO == 42, \"wrong answer\") }",
    );
    later_tasks_are_warm_and_tested_on_their_own_code(&s, "src/lib.rs", "cargo test --lib");
    let log = s.sh("inspan log 3");
    assert!(log.contains("Compiling own") && !log.contains("Compiling tiny"), "{log}");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn npm_installs_once_and_again_for_a_new_dependency() {
    let (s, mirror) = with_mirror();
    for name in ["tiny", "other"] {
        let manifest = json!({"name": name, "version": "1.0.0"});
        s.write("package/package.json", manifest.to_string());
        s.write("package/index.js", "module.exports = 2");
        s.sh("cd $ROOT; tar -czf package.tgz package");
        mirror.add_npm_package(manifest, &s.path("package.tgz"));
    }
    s.write("repo/package.json", r#"{"devDependencies": {"tiny": "1"}}"#);
    s.write("repo/own.js", "if (40 + require('tiny') != 42) throw 'wrong answer'");
    s.sh("npm install --package-lock-only");
    later_tasks_are_warm_and_tested_on_their_own_code(&s, "own.js", "node own.js");

    let work = r#"echo "require('other')" >own.js; sed -i s/tiny/other/ package.json"#;
    s.approve(s.add(work, "--check 'node own.js'"));
    inspan_testkit::assert_has!(s.read("repo/package-lock.json"), "node_modules/other");
}
