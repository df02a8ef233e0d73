//! `try`, apart from its ports, which the end-to-end tests open in a browser.

use inspan_testkit::assert_has;

use crate::test_home;

#[test]
fn it_runs_confined_on_a_copy_that_has_what_setup_made_and_leaves_nothing() {
    let s = test_home();
    s.configure("# The sandbox has its defaults.\nsetup = 'mkdir -p deps; echo installed >deps/dep'\ndev = 'cat work deps/dep'");
    s.write("user/.ssh/id", "decoy");
    s.sh("echo deps >.gitignore; git add .; git commit -qm ignore");
    let ask = s.ask(s.add("echo made >work", "--check true"), "approval");

    assert_eq!(s.sh("inspan try 1"), "made\ninstalled");
    let meddle = "echo changed >work; git commit -qam changed; ! cat ~/.ssh/id; ! inspan approve 1";
    assert_eq!(s.inspan(&["try", "1", "--", "sh", "-ec", meddle]).ends(0).out, "");
    s.inspan(&["try", "1", "--", "false"]).ends(1);

    assert_eq!(s.show(1)["asks"][0], ask);
    assert_eq!(s.sh("cat $(inspan path 1)/work; ls $INSPAN_HOME/previews"), "made");
}

#[test]
fn with_no_dev_command_it_opens_a_shell_on_a_terminal_and_otherwise_says_what_to_set() {
    let s = test_home();
    s.ask(s.add("echo made-$((6 * 7)) >work", "--check true"), "approval");
    assert_has!(s.inspan(&["try", "1"]).ends(2).err, "no `dev` command");
    let mut shell = s.terminal(&["try", "1"], 100);
    shell.expect("This is a copy of task 1");
    shell.type_line("cat work; exit");
    shell.expect("made-42");
    assert_eq!(shell.exit_code(), Some(0));
}
