//! `--host`, against a real sshd.

use std::net::TcpStream;

use inspan_sys::files;
use inspan_testkit::{TestHome, assert_has, ports, until};

use crate::agent_fixture::install;
use crate::test_home;

/// A laptop on which `ssh box` logs in to the other sandbox.
fn laptop_and_box() -> (TestHome, TestHome) {
    let laptop = test_home();
    let remote = test_home();
    let [port] = ports();
    ["sshd", "ssh-keygen"].iter().for_each(|program| install(&remote, program));
    remote.sh("cd $ROOT; for key in host own; do ssh-keygen -q -t ed25519 -N '' -f $key.key; done");
    let root = remote.root.display();
    let variables = remote.sh("env | grep -E '^(HOME|INSPAN_|PATH|ROOT|GIT_)' | tr '\\n' ' '");
    remote.write(
        "sshd.conf",
        format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {root}/host.key\nAuthorizedKeysFile {root}/own.key.pub\n\
             StrictModes no\nPidFile none\nUsePAM no\nPermitUserRC no\nSetEnv {variables}\n"
        ),
    );
    remote.write("user/.bashrc", "echo Welcome to the box >&2\n");
    let mut sshd = remote.command("sshd");
    // It runs itself again by this name.
    std::os::unix::process::CommandExt::arg0(&mut sshd, files::resolve(&remote.path("bin/sshd")));
    let mut sshd = sshd.arg("-Df").arg(remote.path("sshd.conf")).spawn().unwrap();
    std::thread::spawn(move || sshd.wait());
    until("sshd", || TcpStream::connect(("127.0.0.1", port)).ok());

    let key = remote.read("host.key.pub");
    laptop.write("known", format!("[127.0.0.1]:{port} {key}"));
    laptop.write(
        "ssh.conf",
        format!(
            "BatchMode yes\nGlobalKnownHostsFile none\nUserKnownHostsFile {}\nHostName 127.0.0.1\n\
             IdentitiesOnly yes\nIdentityFile {root}/own.key\nHost box\nPort {port}\nHost *\nPort 1\n",
            laptop.path("known").display()
        ),
    );
    laptop.program(
        "bin/ssh",
        &format!("exec {} -F $ROOT/ssh.conf \"$@\"", crate::agent_fixture::pinned("ssh").display()),
    );
    (laptop, remote)
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_daemon_on_another_machine_is_driven_through_ssh_and_so_is_its_board() {
    let (laptop, remote) = laptop_and_box();
    remote.configure("[agents.shell]\nkind = 'terminal'\ncommand = ['sh']");
    remote.sh("ln -s $ROOT/repo \"$HOME/it's here\"");
    laptop.write("repo/note.txt", "attached");
    let there = |args: &str| laptop.try_sh(&format!("SECRET=ours inspan --host root@box {args}"));
    assert_has!(there("add x").ends(2).err, "--repo");
    there("daemon status").ends(1);
    there("init --repo \"it's here\" --check 'test -s made'").ends(0);
    let prompt = "'cat $INSPAN_ATTACHMENTS/note.txt >made; echo \"$SECRET\" >>made; gate one'";
    assert_eq!(
        there(&format!("add --repo \"it's here\" --attach note.txt {prompt}")).ends(0).out,
        "1\n"
    );
    remote.at_gate("one");
    remote.kill_daemon();
    remote.open("one");
    there("wait 1").ends(3);
    assert_has!(there("diff 1").ends(0).out, "+attached");
    there("show 9 --json").ends(2);

    let mut board = laptop.terminal(&["--host", "root@box"], 120);
    board.shows("test -s made");
    remote.kill_daemon();
    there("approve 1").ends(0);
    board.shows("Done");
    assert_eq!(remote.sh("cat made"), "attached");

    there("add --repo \"it's here\" --agent shell 'echo TYPE_$((1 + 1))'").ends(0);
    remote.live_run(2);
    let mut terminal = laptop.terminal(&["--host", "root@box", "attach", "2"], 120);
    terminal.shows("TYPE_2");
    terminal.press("echo $INSPAN_TASK$INSPAN_TASK$INSPAN_TASK\r");
    terminal.shows("222");
    assert!(!laptop.path("home/inspan.db").exists());

    assert_has!(
        laptop.try_sh("inspan --host nowhere list").ends(1).err,
        "ssh could not reach nowhere"
    );
    laptop.write("faults/version", "9.0.0");
    assert_has!(there("list").ends(1).err, "the inspan on root@box is older");
    remote.sh("rm $ROOT/bin/inspan");
    assert_has!(there("list").ends(1).err, "root@box has no inspan");
}
