//! The real Git LFS, inside the sandbox and on the way out.

use crate::agent_fixture::install;
use crate::test_home;

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn large_files_are_there_inside_and_those_that_an_agent_commits_land() {
    let s = test_home();
    install(&s, "git-lfs");
    s.configure(
        "sandbox = true\nagent = 'shell'\n[agents.shell]\nkind = 'command'\ncommand = ['sh']",
    );
    s.sh("git lfs install; git lfs track '*.bin'; echo old >old.bin; git add .; git commit -qm large");
    let work = "set -e; rm old.bin; git checkout old.bin; cp old.bin seen; \
                echo one >new.bin; git add new.bin; git commit -m one; echo two >new.bin";
    s.reaches(s.add(work, "--auto-land --land rebase --check 'grep two new.bin'"), "done");
    assert_eq!(s.sh("cat seen new.bin; git checkout -q HEAD~1; cat new.bin"), "old\ntwo\none");
    assert_eq!(s.sh("git show HEAD:new.bin | grep -c ^oid"), "1");
}
