//! What git and the agents' own records say. inspan's database is not asked.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use inspan_testkit::Sandbox;

pub(super) fn users_changes(sandbox: &Sandbox) -> String {
    sandbox.sh("git status --short; git diff; git diff --cached")
}

/// Returns how many agents and checks there were.
pub(super) fn audit(sandbox: &Sandbox, accepted: usize, changes_before: &str) -> Result<String> {
    let left = sandbox.processes();
    ensure!(left.is_empty(), "processes are left: {left:?}");
    let shared = sandbox.read("records/shared");
    ensure!(shared.is_empty(), "these runs found another in their workspace:\n{shared}");

    // Each move of main is one landing, of one task.
    let moves = sandbox.sh("git log --walk-reflogs --format='%H %T' main");
    let history = sandbox.sh("git rev-list main");
    let mut seen = BTreeSet::new();
    // A kill can come between the reflog's entry and the move itself.
    let moves: Vec<_> = moves.lines().rev().filter_map(|line| line.split_once(' ')).collect();
    let moves: Vec<_> = moves
        .into_iter()
        .filter(|(commit, _)| history.contains(commit) && seen.insert(*commit))
        .collect();
    let passed = sandbox.read("records/passed");
    let mut landed = Vec::new();
    for [(from, _), (to, tree)] in moves.array_windows() {
        ensure!(passed.contains(tree), "{to} landed without having passed the check");
        let changed = sandbox.sh(&format!("git diff --name-status {from} {to} -- . ':!shared'"));
        let task = changed.strip_prefix("A\ttask-").and_then(|task| task.parse::<usize>().ok());
        ensure!(task.is_some(), "{to} is not the landing of one task:\n{changed}");
        landed.extend(task);
    }
    landed.sort_unstable();
    ensure!(
        landed == Vec::from_iter(1..=accepted),
        "{accepted} tasks were accepted, and these landed: {landed:?}"
    );
    let lines: String = (4..=accepted).step_by(4).map(|task| format!("{task}\n")).collect();
    ensure!(
        sandbox.read("repo/shared") == lines,
        "a conflict lost a line:\n{}",
        sandbox.read("repo/shared")
    );

    ensure!(
        users_changes(sandbox) == changes_before,
        "the checkout changed:\n{}",
        users_changes(sandbox)
    );
    let litter = sandbox
        .sh("git fsck --no-dangling 2>&1; git branch --list 'inspan*'; ls ../home/workspaces
         find .git -name '*.lock' -o -name 'inspan-*'");
    ensure!(litter.is_empty(), "this was left behind:\n{litter}");
    let starts = sandbox.read("records/starts");
    Ok(format!(
        "{} agents and {} checks started",
        starts.matches("work").count(),
        starts.matches("check").count()
    ))
}
