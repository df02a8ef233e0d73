//! A repository that the real git-crypt has unlocked.

use inspan_testkit::{AUTO, assert_has};

use crate::test_home;

#[test]
#[ignore = "needs git-crypt; run `cargo xtask e2e`"]
fn work_on_an_encrypted_file_lands_encrypted() {
    let s = test_home();
    s.link_tool("git-crypt");
    s.write("repo/.gitattributes", "secret filter=git-crypt diff=git-crypt\n");
    s.sh("git-crypt init; echo 0 >secret; git add .; git commit -qm secret");
    let cases = [
        ("echo 1 >>secret", ""),
        ("echo 2 >>secret; git commit -am two", "--sandbox"),
        ("echo 3 >>secret", "--no-sandbox"),
    ];
    for (work, flags) in cases {
        s.reaches(s.add(&format!("set -e; {work}"), &format!("{flags} {AUTO}")), "done");
        assert_has!(s.sh("git cat-file blob main:secret"), "\0GITCRYPT\0");
    }
    assert_eq!(s.sh("cat secret; git status --short"), "0\n1\n2\n3");

    s.ask(s.add("echo four >>secret; git commit -am own", ""), "approval");
    assert_has!(s.sh("inspan diff 4"), "+four");
    s.sh("git-crypt export-key ../key; cd ..; mv repo old; git clone -q --no-local --single-branch old repo; cd repo; inspan approve 4");
    assert_has!(s.ask(4, "stuck")["question"], "git-crypt is locked");
    s.sh("git-crypt unlock ../key; inspan retry 4");
    s.approve(4);
    assert_has!(s.sh("git cat-file blob main:secret; cat secret"), "\0GITCRYPT\0", "four");
}

#[test]
#[ignore = "needs git-crypt; run `cargo xtask e2e`"]
fn a_confined_git_works_on_encrypted_files_and_cannot_read_their_keys() {
    for has_namespaces in [true, false] {
        let s = test_home();
        if !has_namespaces {
            s.write("faults/no-namespaces", "");
        }
        s.link_tool("git-crypt");
        s.write(
            "repo/.gitattributes",
            "secret filter=git-crypt diff=git-crypt\nother filter=git-crypt-team diff=git-crypt-team\n",
        );
        s.sh("git-crypt init; git-crypt init -k team; echo 0 >secret; echo 0 >other; git add .; git commit -qm secret");
        let work = "set -e; echo 1 >>secret; echo 2 >>other; git diff >$TMPDIR/diff; git stash; git stash pop
            git commit -am own; touch secret; env -i PATH=$PATH git status; grep -x '+[12]' $TMPDIR/diff >seen
            grep -Rl GITCRYPTKEY $(git rev-parse --git-dir) $ROOT/repo/.git/git-crypt/keys/default >>seen || true";
        s.reaches(s.add(work, &format!("--sandbox --title own {AUTO}")), "done");
        assert_eq!(s.sh("cat seen secret other"), "+2\n+1\n0\n1\n0\n2");
        for file in ["secret", "other"] {
            assert_has!(s.sh(&format!("git cat-file blob main:{file}")), "\0GITCRYPT\0");
        }
    }
}
