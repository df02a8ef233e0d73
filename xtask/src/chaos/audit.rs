//! Checks the result against git and the agents' own records, without reading inspan's database.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use inspan_sys::files;
use inspan_testkit::{TestHome, TmpfsDisk};

use super::simulated_user::{SimulatedUser, flow_of};

pub(super) fn users_changes(home: &TestHome) -> String {
    home.sh("git status --short; git diff; git diff --cached")
}

/// The first job of which no notice says that it is done.
pub(super) fn not_notified(home: &TestHome, accepted: usize) -> Option<usize> {
    let notices = home.read("records/notified");
    let done = notices.lines().filter(|line| line.starts_with("done "));
    let words: BTreeSet<&str> =
        done.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '-')).collect();
    (1..=accepted).find(|job| !words.contains(format!("job-{job}").as_str()))
}

/// Returns what it found. `minutes` began while the schedule was active, and `memory` is the goal's.
pub(super) fn audit(
    home: &TestHome,
    client: &SimulatedUser,
    minutes: u64,
    changes_before: &str,
    memory: &str,
) -> Result<String> {
    let SimulatedUser { accepted, pulls, ref held, .. } = *client;
    let left = home.processes();
    ensure!(left.is_empty(), "processes are left: {left:?}");
    let unconfined = home.read("records/unconfined");
    ensure!(unconfined.is_empty(), "these runs were not confined:\n{unconfined}");
    let mounts = mounts_under(&home.root);
    ensure!(mounts.is_empty(), "mounts are left: {mounts:?}");
    let shared = home.read("records/shared");
    ensure!(shared.is_empty(), "these runs found another in their workspace:\n{shared}");
    let unclean = home.read("records/unclean");
    ensure!(unclean.is_empty(), "these checks found another run's file:\n{unclean}");
    let dishonest = BTreeSet::from_iter((7..=accepted).step_by(10));
    ensure!(*held == dishonest, "{dishonest:?} hid a bug, and these were held: {held:?}");

    let (mut landed, batches) = landings(home)?;
    landed.sort_unstable();
    ensure!(
        landed == Vec::from_iter(1..=accepted),
        "{accepted} tasks were accepted, and these landed: {landed:?}"
    );
    let approved = home.read("records/approved");
    for job in (1..=accepted).filter(|job| flow_of(*job) == "reviewed") {
        let is_fixed = home.read(&format!("repo/job-{job}")).starts_with("fixed\n");
        ensure!(
            is_fixed && approved.lines().any(|line| line == job.to_string()),
            "job {job} landed unreviewed"
        );
    }
    let junk = home.sh("git log --first-parent --format=%h main -- junk");
    let has_junk = home.path("repo/junk").exists();
    ensure!(!has_junk, "work that was rewound has landed, in:\n{junk}");
    let files = home.sh("ls");
    let count = |prefix: &str| files.lines().filter(|name| name.starts_with(prefix)).count();
    for job in (2..=accepted).step_by(7).filter(|job| !held.contains(job)) {
        let parts = count(&format!("part-{job}-"));
        ensure!(parts == 1, "job {job} landed with the work of {parts} children");
    }
    // It skips a minute while its last task is open, and the last minute may have just begun.
    let firings = count("scheduled-") as u64;
    ensure!(
        firings <= minutes && (firings > 0 || minutes < 2),
        "the schedule fired {firings} times in {minutes} minutes"
    );
    let rounds = goal_rounds(&files, memory)?;
    ensure!(rounds as u64 <= minutes + 1, "the goal had {rounds} rounds in {minutes} minutes");
    if pulls > 0 {
        check_pulls(home, pulls)?;
    }
    let lines: String = (4..=accepted).step_by(4).map(|task| format!("{task}\n")).collect();
    ensure!(
        home.read("repo/shared") == lines,
        "a conflict lost a line:\n{}",
        home.read("repo/shared")
    );

    ensure!(
        users_changes(home) == changes_before,
        "the checkout changed:\n{}",
        users_changes(home)
    );
    let leftovers =
        home.sh("git fsck --no-dangling 2>&1; git branch --list 'inspan*'; ls ../home/workspaces
         ls ../home/sandboxes
         find .git -name '*.lock' -o -name 'inspan-*' -o -name '.tmp*'");
    ensure!(leftovers.is_empty(), "this was left behind:\n{leftovers}");
    let starts = home.read("records/starts");
    let mut steps: BTreeMap<&str, usize> = BTreeMap::new();
    starts.lines().for_each(|step| *steps.entry(step).or_default() += 1);
    Ok(format!(
        "{accepted} tasks each landed exactly once, as a tree that had passed the check, in {batches} batches or alone
{pulls} pull requests were each opened and merged once
{firings} scheduled tasks and {rounds} rounds of the goal landed
{} tasks hid a bug from the check, and each was held and rewound
{} asks about a git lock that a kill had left empty, and {} about a full disk
{} runs, of which no two shared a workspace: {steps:?}",
        held.len(),
        client.locks_asked_about,
        client.full_disk_asks.len(),
        starts.lines().count(),
    ))
}

/// Each round's lead writes a line to the goal's memory, and adds one child. `files` are the base's.
fn goal_rounds(files: &str, memory: &str) -> Result<usize> {
    let leads = files.lines().filter_map(|name| name.strip_prefix("step-")?.split('-').next());
    let mut landed: Vec<&str> = leads.collect();
    landed.sort_unstable();
    let remembered: BTreeSet<&str> =
        memory.lines().filter_map(|line| line.strip_prefix("led by ")).collect();
    ensure!(
        !landed.is_empty() && landed.iter().eq(&remembered),
        "the goal remembers the leads {remembered:?}, and has landed a step of {landed:?}"
    );
    Ok(landed.len())
}

/// Each task must have had one pull request, which was merged once, at a head that had passed.
fn check_pulls(home: &TestHome, accepted: usize) -> Result<()> {
    let git = |words: &str| home.sh(&format!("git -C ../mirror {words}"));
    git("fetch -q");
    let heads = git("for-each-ref --format='%(tree)' 'refs/pull/*/head'");
    let opened = heads.lines().count();
    ensure!(opened == accepted, "{accepted} tasks opened {opened} pull requests");
    let passed = home.read("records/passed");
    for tree in heads.lines() {
        ensure!(passed.contains(tree), "a pull request's tree {tree} never passed the check");
    }
    let merged = git("log --first-parent --format= --name-only main -- 'pull-*'");
    let commits: usize = git("rev-list --count --first-parent main").parse()?;
    ensure!(
        merged.lines().count() == accepted && commits == accepted + 1,
        "{accepted} pull requests made {commits} commits, with these files:\n{merged}"
    );
    Ok(())
}

/// The jobs that have landed, and in how many batches. Each move of main must be to a tree that
/// passed, and each commit on the way must be of one task.
fn landings(home: &TestHome) -> Result<(Vec<usize>, usize)> {
    let moves = home.sh("git log --walk-reflogs --format='%H %T' main");
    let history = home.sh("git rev-list main");
    let mut seen = BTreeSet::new();
    // A kill can come between the reflog's entry and the move itself.
    let moves: Vec<_> = moves.lines().rev().filter_map(|line| line.split_once(' ')).collect();
    let moves: Vec<_> = moves
        .into_iter()
        .filter(|(commit, _)| history.contains(commit) && seen.insert(*commit))
        .collect();
    let passed = home.read("records/passed");
    let mut landed = Vec::new();
    let mut batches = 0;
    for [(from, _), (to, tree)] in moves.array_windows() {
        ensure!(passed.contains(tree), "{to} landed without having passed the check");
        let log =
            format!("git log --first-parent --format=:%H --name-status {from}..{to} -- 'job-*'");
        let log = home.sh(&log);
        let before = landed.len();
        for commit in log.split(':').skip(1) {
            let added = commit
                .lines()
                .filter_map(|line| line.strip_prefix("A\tjob-")?.parse::<usize>().ok());
            let jobs: BTreeSet<&str> =
                commit.lines().filter_map(|line| Some(line.split_once('\t')?.1)).collect();
            ensure!(jobs.len() == 1, "this is not the commit of one task:\n{commit}");
            landed.extend(added);
        }
        batches += usize::from(landed.len() > before + 1);
    }
    Ok((landed, batches))
}

/// The mounts below `root`, in the namespace of any process. Proxies need no check: each is a thread
/// of its host, and ends with it.
fn mounts_under(root: &Path) -> BTreeSet<String> {
    let tables = files::children(Path::new("/proc"))
        .filter_map(|dir| fs::read_to_string(dir.join("mountinfo")).ok());
    let tables: String = tables.collect();
    tables
        .lines()
        .filter(|line| line.contains(&*root.to_string_lossy()) && !line.contains(TmpfsDisk::SOURCE))
        .map(str::to_owned)
        .collect()
}
