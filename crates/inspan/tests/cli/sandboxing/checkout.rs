//! A check tests the task's tree, however the user's shell is set up for their own checkout.

use inspan_testkit::{TestHome, assert_has};

use super::{configure, forbid_namespaces};
use crate::test_home;

/// Covers each tier. The check reads `src/value`, which is correct in the user's checkout.
fn each_tier() -> [TestHome; 3] {
    ["full", "partial", "off"].map(|tier| {
        let s = test_home();
        configure(
            &s,
            if tier == "off" {
                "check_rounds = 0\nsetup = ''\nsandbox = false"
            } else {
                "check_rounds = 0\nsetup = ''"
            },
        );
        if tier == "partial" {
            forbid_namespaces(&s);
        }
        s.write("repo/src/value.py", "right\n");
        s.write("repo/pyproject.toml", "");
        s.sh("git add .; git commit -qm project");
        s
    })
}

fn only_the_right_change_lands(s: &TestHome, check: &str) {
    let flags = format!("--auto-land --check '{check} | grep right'");
    s.ask(s.add("echo wrong >src/value.py", &flags), "exhausted");
    s.reaches(s.add("touch c", &flags), "done");
}

#[test]
fn a_variable_that_names_the_checkout_leads_to_the_worktree() {
    for mut s in each_tier() {
        s.set("PYTHONPATH", &s.path("repo/src").display().to_string());
        only_the_right_change_lands(&s, "cat $PYTHONPATH/value.py");
    }
}

/// Installs a fake Python that imports as the real one does: from `PYTHONPATH`, and then from an editable install of the checkout.
fn install_python(s: &TestHome, dir: &str) {
    let python = r#"[ "$1" != -c ] || { echo $ROOT/repo/src; exit; }
for dir in $PYTHONPATH $ROOT/repo/src; do cat $dir/value.py 2>/dev/null && exit; done"#;
    s.program(&format!("{dir}/python3"), python);
}

#[test]
fn an_editable_install_in_an_environment_outside_or_inside_the_checkout_finds_the_worktree() {
    for dir in ["user/env/bin", "repo/env.ignored/bin"] {
        for mut s in each_tier() {
            install_python(&s, dir);
            s.set("PATH", &format!("{}:{}", s.path(dir).display(), s.path("bin").display()));
            only_the_right_change_lands(&s, "python3");
        }
    }
}

#[test]
fn an_editable_install_is_also_found_if_only_the_check_or_a_script_names_its_python() {
    for s in each_tier() {
        install_python(&s, "user/env/bin");
        s.write("user/env/pyvenv.cfg", "");
        s.sh("cp ~/env/bin/python3 ~/env/bin/python; echo '~/env/bin/python' >test.sh
              git add .; git commit -qm script");
        only_the_right_change_lands(&s, "sh test.sh");
        s.sh("mkdir .venv; touch .venv/pyvenv.cfg; git rm -q c; git add .; git commit -qm venv");
        only_the_right_change_lands(&s, "~/env/bin/python");
    }
}

#[test]
fn a_module_that_the_work_deleted_is_not_found_in_the_checkout_or_else_the_task_asks() {
    for (s, kind) in each_tier().into_iter().zip(["exhausted", "exhausted", "stuck"]) {
        install_python(&s, "bin");
        let ask = s.ask(
            s.add("rm src/value.py; touch src/other", "--auto-land --check 'python3 | grep right'"),
            kind,
        );
        if kind == "stuck" {
            assert_has!(ask["question"], "would import", "from your checkout");
        }
    }
}

#[test]
fn a_shared_cargo_target_directory_is_replaced_by_the_worktrees_own() {
    for mut s in each_tier() {
        s.write("user/target/built", "right");
        s.set("CARGO_TARGET_DIR", &s.path("user/target").display().to_string());
        s.sh("touch Cargo.toml; git add .; git commit -qm cargo");
        only_the_right_change_lands(
            &s,
            "cp -n src/value.py $CARGO_TARGET_DIR/built; cat $CARGO_TARGET_DIR/built",
        );
        assert_eq!(s.sh("git ls-files target"), "");
    }
}
