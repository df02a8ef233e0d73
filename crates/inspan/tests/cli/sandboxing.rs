//! `sandbox = true`.
#![cfg(target_os = "linux")]

use inspan_testkit::assert_has;

use crate::sandbox;

/// Prints the name of each thing that it can do.
const PROBE: &str = r#"can() { if (eval "$2") >/dev/null 2>&1; then printf '%s ' "$1"; fi; }
    can worktree 'touch c'; can cache 'touch $ROOT/cache/x'; can tmp 'touch $TMPDIR/x'; can status 'git status'
    can checkout 'touch $ROOT/repo/x'; can hooks 'touch $ROOT/repo/.git/hooks/x'; can home 'touch ~/x'
    can database 'cat $INSPAN_HOME/inspan.db'; can config 'cat $INSPAN_HOME/config.toml'
    can environment 'cat $INSPAN_HOME/tasks/*/environment-*'; can link 'cat $ROOT/link/inspan.db'; echo end"#;

#[test]
fn scripts_and_command_agents_write_only_where_they_may_and_read_nothing_private() {
    let s = sandbox();
    s.write("probe", PROBE);
    s.sh("mkdir ../cache; ln -s home ../link");
    let cache = s.path("cache").display().to_string();
    s.configure(&format!(
        "agent = 'probe'\nsandbox = true\nsandbox_caches = ['{cache}']\nsetup = 'sh $ROOT/probe'\ncheck = 'sh $ROOT/probe'\n\
         [agents.probe]\nkind = 'command'\ncommand = ['sh', '-c', 'sh $ROOT/probe']"
    ));
    let task = s.reaches(s.add("x", ""), "needs_you");
    // On a kernel with no Landlock, refusing is the right result.
    if !task["reason"].to_string().contains("needs Landlock") {
        assert_eq!(
            s.sh("inspan log 1").matches("\nworktree cache tmp status end\n").count(),
            3,
            "{}",
            s.sh("inspan log 1")
        );
        s.approve(1);
    }
}

#[test]
fn a_run_is_refused_if_the_sandbox_cannot_be_enforced() {
    let s = sandbox();
    s.write("faults/no-landlock", "");
    s.configure("sandbox = true");
    assert_has!(
        s.ask(s.add("touch $ROOT/ran", ""), "stuck")["question"],
        "sandbox cannot be enforced"
    );
    assert!(!s.path("ran").exists());
}
