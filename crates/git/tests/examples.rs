//! The crate's rules, by example: files and commits go in, and outcomes and commits come out.
#![allow(clippy::unwrap_used)]

use std::path::{Path, PathBuf};
use std::process::Command;

use inspan_core::job::{CommitProblem, CommitResult, MergeWithBase};
use inspan_core::landing::{BaseBranchUpdate, LandMethod, LandingObstacle};
use inspan_core::workspace::WorktreeRecord;
use inspan_core::{Environment, RandomId};
use inspan_git::{CommitMessage, Git, Worktree};
use tempfile::TempDir;

/// A user's checkout with the files `a` and `b` on `main`, and one task's worktree of it.
struct Example {
    dir: TempDir,
    tree: WorktreeRecord,
}

impl Example {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        std::fs::write(root.join(".gitconfig"), "[user]\nname = Test\nemail = t@example.com\n")
            .unwrap();
        sh(&root, &root, "git init -qb main checkout");
        let start = "echo a >a; echo b >b; git add .; git commit -qm start; git rev-parse HEAD";
        let start = inspan_core::CommitId(sh(&root, &root.join("checkout"), start));
        let example =
            Self { dir, tree: WorktreeRecord::new(root.join("task"), start.clone(), start) };
        example.worktree().make(None).unwrap();
        example
    }

    fn root(&self) -> PathBuf {
        self.dir.path().canonicalize().unwrap()
    }

    fn user(&self, script: &str) -> String {
        sh(&self.root(), &self.root().join("checkout"), script)
    }

    fn agent(&self, script: &str) -> String {
        sh(&self.root(), &self.tree.worktree, script)
    }

    fn worktree(&self) -> Worktree {
        let git = Git::new(environment(&self.root()));
        let repo = git.discover(&self.root().join("checkout")).unwrap();
        repo.worktree("main", "task", &self.tree, &RandomId("token".to_owned()))
    }

    /// Commits, and records the new head as the planner would.
    fn commit(&mut self) -> Result<CommitResult, CommitProblem> {
        let position = self.worktree().commit("Work").unwrap()?;
        self.tree.head = position.head.clone();
        self.tree.base_commit = position.base_commit.clone();
        Ok(position)
    }

    fn stage(&self, how: LandMethod) -> Result<Option<BaseBranchUpdate>, LandingObstacle> {
        let wording = CommitMessage {
            subject: "Title".to_owned(),
            body: "Prompt".to_owned(),
            trailer: "Inspan-Task: 1".to_owned(),
        };
        self.worktree().stage(how, &wording).unwrap()
    }

    fn land(&self, landing: &BaseBranchUpdate) -> Option<LandingObstacle> {
        self.worktree().land(landing, &[]).unwrap()
    }
}

fn environment(home: &Path) -> Environment {
    let mut environment = Environment::default();
    environment.set("HOME", home);
    environment.set("GIT_CONFIG_NOSYSTEM", "1");
    environment.set("PATH", std::env::var_os("PATH").unwrap());
    environment
}

fn sh(home: &Path, dir: &Path, script: &str) -> String {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-ec", script]).current_dir(dir).env_clear().envs(environment(home).iter());
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

#[test]
fn a_commit_takes_all_that_the_agent_left_and_names_what_is_ignored() {
    let mut example = Example::new();
    example.agent("echo new >a; rm b; echo '*.log' >.gitignore; touch run.log");
    let position = example.commit().unwrap();
    assert_eq!(position.files, [".gitignore", "a", "b"]);
    assert_eq!(position.left_out, ["run.log"]);
}

#[test]
fn conflict_markers_are_not_committed() {
    let mut example = Example::new();
    example.agent("printf '<<<<<<< ours\\n>>>>>>> theirs\\n' >a");
    assert_eq!(
        example.commit(),
        Err(CommitProblem::ConflictMarkers { files: vec!["a".to_owned()] })
    );
}

#[test]
fn each_way_to_land_gives_the_same_files_and_its_own_history() {
    let histories = [
        (LandMethod::Squash, "Title\nstart"),
        (LandMethod::Merge, "Title\nWork\nfirst\nstart"),
        (LandMethod::Rebase, "Work\nfirst\nstart"),
    ];
    for (how, history) in histories {
        let mut example = Example::new();
        example.agent("echo 1 >a; git commit -qam first; echo 2 >b");
        example.commit().unwrap();
        assert_eq!(example.land(&example.stage(how).unwrap().unwrap()), None);
        assert_eq!(example.user("git log --topo-order --format=%s"), history);
        assert_eq!(example.user("cat a b; git status --short"), "1\n2");
    }
}

#[test]
fn a_landing_can_be_repeated_and_lands_once() {
    let mut example = Example::new();
    example.agent("touch c");
    example.commit().unwrap();
    let landing = example.stage(LandMethod::Squash).unwrap().unwrap();
    assert_eq!([example.land(&landing), example.land(&landing)], [None, None]);
    assert_eq!(example.user("git rev-list --count main"), "2");
}

#[test]
fn a_base_that_has_moved_must_be_merged_in_first() {
    let mut example = Example::new();
    example.agent("echo task >a");
    example.commit().unwrap();
    example.user("echo user >b; git commit -qam moved");
    assert_eq!(example.stage(LandMethod::Squash), Err(LandingObstacle::BaseMoved));

    let Some(MergeWithBase { merged: Some(merged), .. }) =
        example.worktree().compare(None).unwrap()
    else {
        panic!("the two do not conflict");
    };
    assert_eq!(example.user(&format!("git show {merged}:a {merged}:b")), "task\nuser");
}

#[test]
fn a_conflict_with_the_base_is_left_in_the_files() {
    let mut example = Example::new();
    example.agent("echo task >a");
    example.commit().unwrap();
    example.user("echo user >a; git commit -qam moved");
    let plan = example.worktree().compare(None).unwrap().unwrap();
    assert_eq!(plan.merged, None);
    assert_eq!(example.worktree().catch_up(&plan).unwrap().0, ["a"]);
    assert!(example.agent("cat a").starts_with("<<<<<<<"));
}

#[test]
fn the_users_edits_block_only_a_landing_that_touches_them() {
    let mut example = Example::new();
    example.agent("echo task >a");
    example.commit().unwrap();
    example.user("echo mine >a");
    assert!(matches!(example.stage(LandMethod::Squash), Err(LandingObstacle::Blocked(_))));

    example.user("git checkout -q a; echo mine >b");
    assert_eq!(example.land(&example.stage(LandMethod::Squash).unwrap().unwrap()), None);
    assert_eq!(example.user("cat a b"), "task\nmine");
}

#[test]
fn a_saved_worktree_comes_back_with_its_index_and_untracked_files() {
    let mut example = Example::new();
    example.agent("echo staged >a; git add a; echo unstaged >>a; touch new");
    example.tree.saved = Some(example.worktree().save().unwrap());
    example.worktree().remove(false).unwrap();
    assert_eq!(example.user("git branch; ls .."), "* main\ncheckout");

    example.worktree().restore(false).unwrap();
    assert_eq!(example.agent("git status --short"), "MM a\n?? new");
}
