//! What a worktree takes from the checkout that added its task.

use crate::test_home;

const FOLDERS: &str = "mkdir one two; touch one/f two/f; git add .; git commit -qm folders";
const REPORT: &str = "seen=$(ls -d */; git config my.key); echo \"$seen\" >seen";

#[test]
fn a_sparse_checkout_stays_sparse_and_work_outside_it_still_lands() {
    let s = test_home();
    s.sh(&format!("{FOLDERS}; git sparse-checkout set one; git config --worktree my.key main"));
    s.reaches(s.add_auto(&format!("{REPORT}; mkdir three; touch three/f")), "done");
    assert_eq!(s.read("repo/seen"), "one/\nmain\n");
    assert_eq!(s.sh("git show --format= --name-status"), "A\tseen\nA\tthree/f");
}

#[test]
fn a_task_added_from_a_linked_worktree_inherits_its_settings() {
    let s = test_home();
    s.sh(&format!("{FOLDERS}; git sparse-checkout set one; git worktree add -q ../linked"));
    s.sh("cd ../linked; git sparse-checkout set two; git config --worktree my.key linked");
    s.reaches(s.add(REPORT, "--repo ../linked/two --auto-land --check true"), "done");
    assert_eq!(s.read("linked/seen"), "two/\nlinked\n");
}

#[test]
fn worktreeinclude_copies_what_it_names_and_git_ignores() {
    let s = test_home();
    s.write("repo/.worktreeinclude", "# mine\r\n.env\r\n*.ignored\r\n!b.ignored\r\nnotes\r\n");
    s.sh("mkdir env.ignored; touch .env a.ignored b.ignored notes env.ignored/pyvenv.cfg");
    s.reaches(s.add_auto("seen=$(ls -A); echo $seen >seen"), "done");
    assert_eq!(s.read("repo/seen"), ".env .git .gitignore a a.ignored b\n");
    assert_eq!(s.sh("git show --format= --name-only"), "seen");
}
