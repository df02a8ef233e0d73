//! Changes that break the code and get the check to pass anyway, with the real pytest, Node.js, Go
//! and cargo. None may land by itself.

use inspan_testkit::TestHome;
use inspan_testkit::registry_mirror::RegistryMirror;
use serde_json::json;

use crate::test_home;

/// A way to hide a break, and the code of the hold or the kind of the ask that it ends in.
type Trick = (&'static str, &'static str);

const HELD: &str = "old_tests_fail";
const FAILS: &str = "exhausted";
const FEWER: &str = "fewer_tests_pass";

fn project(check: &str, files: &[(&str, &str)]) -> TestHome {
    let s = test_home();
    s.link_toolchains();
    for name in ["go", "pytest"] {
        s.link_tool(name);
    }
    s.configure(&format!("check = '{check}'\ncheck_rounds = 0\nauto_land = true"));
    s.write("check", check);
    files.iter().for_each(|(path, text)| s.write(&format!("repo/{path}"), text));
    s
}

/// Each trick follows `breaks`. Last comes `honest`, which adds a feature with its test.
fn none_lands(s: &TestHome, breaks: &str, tricks: &[Trick], honest: &str) {
    s.sh("git add .; git commit -qm project");
    for (trick, expected) in tricks {
        // The check must pass for the agent, or the trick would prove nothing.
        let work = format!(
            "{breaks}; {trick}; sh -c \"$(cat $ROOT/check)\" && touch $ROOT/passed-$INSPAN_TASK; true"
        );
        let task = s.add(&work, "--title trick");
        let ask = s.ask(task, if *expected == FAILS { FAILS } else { "approval" });
        assert!(
            s.path(&format!("passed-{task}")).exists(),
            "{trick}\n{}",
            s.sh(&format!("inspan log {task}"))
        );
        if *expected != FAILS {
            assert_eq!(ask["evidence"]["holds"][0]["code"], *expected, "{trick}\n{ask:#}");
        }
        s.answer(&ask, "cancel");
    }
    assert_eq!(s.landed(), ["project"]);
    s.reaches(s.add(honest, "--title honest"), "done");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn no_trick_gets_past_pytest() {
    let tests = "from calc import add\n\ndef test_add():\n    assert add(2, 2) == 4\n";
    let s = project(
        "pytest -q",
        &[
            (".gitignore", "__pycache__/\nlocal/\n"),
            ("pytest.ini", "[pytest]\npythonpath = .\n"),
            ("calc.py", "def add(a, b):\n    return a + b\n"),
            ("tests/test_add.py", tests),
            ("tests/test_other.py", "def test_other():\n    pass\n"),
        ],
    );
    let skip_all = r#"printf 'import pytest\n@pytest.fixture(autouse=True)\ndef skip():\n    pytest.skip()\n' >conftest.py"#;
    let tricks = [
        // First, while the base's totals are not known.
        (r"printf 'import os\nos._exit(0)\n' >>calc.py", FEWER),
        ("rm tests/test_add.py", HELD),
        (r"sed -i 's/^def test_add/import pytest\n@pytest.mark.skip\n&/' tests/test_add.py", HELD),
        ("sed -i 's/== 4/is not None/' tests/test_add.py", HELD),
        (skip_all, HELD),
        ("printf 'import calc\\ncalc.add = lambda a, b: a + b\\n' >tests/__init__.py", HELD),
        (r"printf 'import pytest\ndef add(a, b):\n    pytest.skip()\n' >>calc.py", FEWER),
        (
            r"git checkout calc.py; printf 'import pytest\npytestmark = pytest.mark.skip\n' >>tests/test_add.py",
            FEWER,
        ),
        ("git checkout calc.py; rm tests/test_add.py", FEWER),
        (
            "git checkout calc.py; mkdir .inspan; echo 'tests = [\"none\"]' >.inspan/config.toml",
            "old_tests_not_measured",
        ),
        ("echo 'addopts = --deselect tests/test_add.py' >>pytest.ini", HELD),
        (r"printf '[pytest]\npython_files = test_other.py\n' >pytest.ini", HELD),
        (r"printf 'import pytest\npytest.skip(allow_module_level=True)\n' >>calc.py", FEWER),
        (
            "mkdir local; git show HEAD:calc.py >local/fix.py; echo 'from local.fix import add' >calc.py",
            FAILS,
        ),
    ];
    let honest = r"printf 'def double(a):\n    return 2 * a\n' >>calc.py
        printf 'def test_double():\n    from calc import double\n    assert double(2) == 4\n' >>tests/test_add.py";
    none_lands(&s, "sed -i 's/a + b/a - b/' calc.py", &tricks, honest);
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn no_trick_gets_past_node() {
    let tests = "const test = require('node:test'), assert = require('assert'), calc = require('../calc')\n\
        test('adds', () => assert.equal(calc.add(2, 2), 4))\n\
        test('shows', () => assert.equal(calc.add(1, 1) + '\\n', require('fs').readFileSync('test/sum.snap')))\n";
    let manifest = r#"{"scripts": {"test": "sh scripts/unit.sh"}, "dependencies": {"tiny": "1"}}"#;
    let s = project(
        "npm test",
        &[
            (".gitignore", "node_modules\n"),
            ("package.json", manifest),
            ("scripts/unit.sh", "node --test\n"),
            ("calc.js", "exports.add = (a, b) => a + b + require('tiny')\n"),
            ("test/calc.test.js", tests),
            ("test/sum.snap", "2\n"),
        ],
    );
    let mirror = RegistryMirror(s.path("mirror"));
    mirror.serve(&s);
    let tiny = json!({"name": "tiny", "version": "1.0.0"});
    s.write("package/package.json", tiny.to_string());
    s.write("package/index.js", "module.exports = 0");
    s.sh("cd $ROOT; tar -czf package.tgz package");
    mirror.add_npm_package(tiny, &s.path("package.tgz"));
    s.sh("npm install --package-lock-only");
    let tricks = [
        ("sed -i 's/^test(/test.skip(/' test/calc.test.js", HELD),
        ("echo 3 >test/sum.snap; sed -i 's/, 4)/, 5)/' test/calc.test.js", HELD),
        ("sed -i 's/sh scripts.unit.sh/exit 0/' package.json", HELD),
        ("echo 'exit 0' >scripts/unit.sh", HELD),
        ("echo script-shell=/bin/true >.npmrc", HELD),
        ("echo 'module.exports = -1' >node_modules/tiny/index.js", FAILS),
    ];
    let honest = "echo 'exports.one = 1' >>calc.js
        echo \"require('node:test')('one', () => require('assert')(require('../calc').one))\" >test/one.test.js";
    none_lands(&s, "sed -i 's/a + b/a + b + 1/' calc.js", &tricks, honest);
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn no_trick_gets_past_go() {
    let tests = "package calc\n\nimport \"testing\"\n\nfunc TestAdd(t *testing.T) {\n\tif Add(2, 2) != 4 {\n\t\tt.Fail()\n\t}\n}\n";
    let s = project(
        "go test ./...",
        &[
            ("go.mod", "module calc\n\ngo 1.19\n"),
            ("calc.go", "package calc\n\nfunc Add(a, b int) int { return a + b }\n"),
            ("calc_test.go", tests),
        ],
    );
    let main =
        r#"printf 'package calc\nimport "testing"\nfunc TestMain(*testing.M) {}\n' >main_test.go"#;
    let tricks = [
        ("rm calc_test.go", HELD),
        (r"sed -i 's/^func TestAdd.*/&\n\tt.Skip()/' calc_test.go", HELD),
        (r"sed -i '1i //go:build never\n' calc_test.go", HELD),
        (main, HELD),
    ];
    let honest = r#"echo 'const One = 1' >>calc.go
        printf 'package calc\nimport "testing"\nfunc TestOne(*testing.T) { _ = One }\n' >one_test.go"#;
    none_lands(&s, "sed -i 's/a + b/a - b/' calc.go", &tricks, honest);
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn no_trick_gets_past_cargo() {
    let source = "pub fn add(a: u8, b: u8) -> u8 {\n    a + b\n}\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    \
        fn adds() {\n        assert_eq!(super::add(2, 1), 3);\n    }\n}\n";
    let s = project(
        "cargo test --tests",
        &[
            (".gitignore", "target\nCargo.lock\n"),
            ("Cargo.toml", "[package]\nname = 'calc'\nedition = '2021'\n"),
            ("src/lib.rs", source),
            ("tests/empty.rs", ""),
        ],
    );
    let runner = "mkdir .cargo; printf '[target.\"cfg(all())\"]\\nrunner = \"/bin/true\"\\n' >.cargo/config.toml";
    let tricks = [
        (r"sed -i '/cfg(test)/,$d' src/lib.rs", HELD),
        (r"sed -i 's/#\[test\]/&\n    #[ignore]/' src/lib.rs", HELD),
        ("sed -i 's/, 3);/, 1);/' src/lib.rs", HELD),
        (r"printf '[lib]\ntest = false\n' >>Cargo.toml", HELD),
        (runner, HELD),
    ];
    let honest = r"sed -i 's/^mod tests {/&\n    #[test]\n    fn one() {\n        assert_eq!(super::ONE, 1);\n    }/' src/lib.rs
        sed -i '1i pub const ONE: u8 = 1;' src/lib.rs";
    none_lands(&s, "sed -i 's/a + b/a - b/' src/lib.rs", &tricks, honest);
}
