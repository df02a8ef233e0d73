//! A stash for each task.
//!
//! git has one stash for all the worktrees of a repository, so agents could take each other's entries
//! or the user's. A task's entries are kept in a list instead, and `git stash` only ever sees them
//! in a private repository: the sandbox's, or one that is made for that one command.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{self, ExitStatus};
use std::sync::{Mutex, PoisonError};
use std::{fmt, fs};

use inspan_core::CommitId;
use inspan_sys::{IoContext, files};

use crate::command::Git;
use crate::worktree::PrivateRepo;
use crate::worktree::Worktree;
use crate::{GitError, Result};

/// In a worktree's entry: the stash, newest first, with a commit and its message on each line.
pub(crate) const LIST: &str = "inspan-stash";
/// In a worktree's entry: the private repository of a `git stash` that is running, or was killed.
const PRIVATE: &str = "inspan-stash.git";
/// Those of git's options before the subcommand that take the next word as their value.
const OPTIONS_WITH_VALUE: [&str; 5] = ["-C", "-c", "--git-dir", "--namespace", "--work-tree"];

pub(crate) struct StashEntry {
    pub(crate) commit: CommitId,
    pub(crate) message: String,
}

impl fmt::Display for StashEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.commit, self.message)
    }
}

fn parse(list: &str) -> Vec<StashEntry> {
    let entry = |(commit, message): (&str, &str)| StashEntry {
        commit: CommitId(commit.to_owned()),
        message: message.to_owned(),
    };
    list.lines().filter_map(|line| line.split_once(' ')).map(entry).collect()
}

pub(crate) fn read(entry: &Path) -> Vec<StashEntry> {
    parse(&fs::read_to_string(entry.join(LIST)).unwrap_or_default())
}

pub(crate) fn write(entry: &Path, stash: &[StashEntry]) -> Result<()> {
    if stash.is_empty() {
        return Ok(files::remove(&entry.join(LIST))?);
    }
    let lines: String = stash.iter().map(|stashed| format!("{stashed}\n")).collect();
    Ok(files::replace(&entry.join(LIST), lines.as_bytes())?)
}

/// Brings the list up to date from the private repository, if there is one, and removes that.
fn close_private(entry: &Path) -> Result<()> {
    let private = entry.join(PRIVATE);
    if !private.exists() {
        return Ok(());
    }
    let log = fs::read(private.join("logs/refs/stash")).unwrap_or_default();
    let stashed = |line: &str| {
        let (about, message) = line.split_once('\t')?;
        let commit = CommitId(about.split(' ').nth(1)?.to_owned());
        Some(StashEntry { commit, message: message.to_owned() })
    };
    let stash: Vec<_> = String::from_utf8_lossy(&log).lines().rev().filter_map(stashed).collect();
    write(entry, &stash)?;
    // In one step, as a part of it would read as an empty stash.
    let closed = files::with_suffix(&private, ".tmp");
    files::remove(&closed)?;
    fs::rename(&private, &closed).at("remove", &private)?;
    Ok(files::remove(&closed)?)
}

impl Git {
    /// Runs git for an agent outside the sandbox. In a worktree under `workspace`, it finds that
    /// worktree's own stash.
    pub fn run_with_own_stash(&self, workspace: &Path, args: &[OsString]) -> Result<ExitStatus> {
        let git = |args: &[OsString]| {
            let mut git = process::Command::new("git");
            git.env_clear().envs(self.environment.iter()).args(args);
            git
        };
        let mut verb = 0;
        while let Some(option) =
            args.get(verb).filter(|word| word.as_encoded_bytes().starts_with(b"-"))
        {
            verb += if OPTIONS_WITH_VALUE.iter().any(|name| option == name) { 2 } else { 1 };
        }
        let (options, words) = args.split_at(verb.min(args.len()));
        let mut locate = git(options);
        locate.args(["rev-parse", "--path-format=absolute"]);
        locate.args(["--show-toplevel", "--git-dir", "--git-common-dir", "--git-path", "index"]);
        let found = locate.output().at("run git in", workspace)?.stdout;
        let found: Vec<PathBuf> = String::from_utf8_lossy(&found).lines().map(Into::into).collect();
        let run = |mut git: process::Command| Ok(git.status().at("run git in", workspace)?);
        let [worktree, entry, common, index] = &found[..] else { return run(git(args)) };
        if !worktree.starts_with(workspace) || entry == common {
            return run(git(args));
        }
        close_private(entry)?;
        if words.first().is_none_or(|verb| verb != "stash") {
            let stash = read(entry);
            return run(git(&Vec::from_iter(args.iter().map(|arg| with_commit(arg, &stash)))));
        }
        if words.get(1).is_some_and(|word| word == "branch") {
            let why =
                "a task stays on its branch, so use `git stash pop` in place of `git stash branch`";
            return Err(GitError::Unusable(why.to_owned()));
        }

        let private = entry.join(PRIVATE);
        let staged = files::with_suffix(&private, ".tmp");
        PrivateRepo::new(staged.clone(), worktree, entry, common, Vec::new()).make(self)?;
        fs::rename(&staged, &private).at("create", &private)?;
        let mut stash = git(options);
        stash.arg("-c").arg(format!("lfs.storage={}", common.join("lfs").display()));
        stash.args(["-c", "core.splitIndex=false", "--git-dir"]).arg(&private).args(words);
        stash.env("GIT_INDEX_FILE", index).env("GIT_OBJECT_DIRECTORY", common.join("objects"));
        let status = run(stash)?;
        close_private(entry).map(|()| status)
    }
}

/// An argument such as `stash@{1}:file`, with the commit in place of the name.
fn with_commit(arg: &OsString, stash: &[StashEntry]) -> OsString {
    let replaced = || {
        let (number, rest) = arg.to_str()?.strip_prefix("stash@{")?.split_once('}')?;
        let stashed = stash.get(number.parse::<usize>().ok()?);
        let commit = stashed.map_or("no-such-stash", |stashed| stashed.commit.as_str());
        Some(format!("{commit}{rest}").into())
    };
    replaced().unwrap_or_else(|| arg.clone())
}

impl Worktree {
    /// The task's stash. Entries that were made on its branch in the shared stash, by a git that
    /// inspan was not in front of, are moved to it first.
    pub(crate) fn collect_stash(&self) -> Result<Vec<StashEntry>> {
        // An entry is dropped by its position, which another drop would change.
        static MOVING: Mutex<()> = Mutex::new(());
        close_private(&self.entry)?;
        let mut own = read(&self.entry);
        let git_dir = &self.repo.git_dir;
        if !git_dir.join("logs/refs/stash").exists() && !git_dir.join("reftable").exists() {
            return Ok(own);
        }
        let _moving = MOVING.lock().unwrap_or_else(PoisonError::into_inner);
        let starts = ["WIP on", "On"].map(|words| format!("{words} {}: ", self.branch));
        let is_own =
            |entry: &StashEntry| starts.iter().any(|start| entry.message.starts_with(start));
        loop {
            let mut shared = parse(&self.git("stash list").arg("--format=%H %gs").text()?);
            let Some(position) = shared.iter().rposition(is_own) else { return Ok(own) };
            let stashed = shared.remove(position);
            own.retain(|known| known.commit != stashed.commit);
            own.insert(0, stashed);
            write(&self.entry, &own)?;
            self.git("stash drop --quiet").arg(format!("stash@{{{position}}}")).run()?;
        }
    }
}
