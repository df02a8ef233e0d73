//! Fetching from a remote and pushing to it. Nothing is ever forced.
//!
//! What is fetched goes to inspan's own refs, and leaves the user's remote-tracking branches alone.

pub(crate) mod prepare_branch_for_push;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use inspan_core::secret_detection::hidden;
use inspan_core::{CommitId, text};
use inspan_sys::{faults, files};

use crate::command::{Command, Output};
use crate::repo::Repo;
use crate::repo::refs::fetched_ref;
use crate::worktree::Worktree;
use crate::{GitError, Result};

/// What git says of a network or a server that is down.
const OUTAGES: [&str; 9] = [
    "Connection refused",
    "Connection reset",
    "Could not resolve host",
    "Empty reply from server",
    "Failed to connect",
    "Network is unreachable",
    "returned error: 429",
    "returned error: 5",
    "timed out",
];

/// One fetch at a time writes a repository's refs.
static FETCHING: Mutex<BTreeMap<PathBuf, Arc<Mutex<()>>>> = Mutex::new(BTreeMap::new());

pub struct Remote {
    pub repo: Repo,
    pub name: String,
    /// An HTTP header to try if git has no credentials of its own.
    pub authorization: Option<String>,
}

/// What came of a push.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PushStatus {
    Done,
    /// The remote's branch has commits that the head does not.
    Diverged,
}

impl Repo {
    /// `origin`, or else the only one.
    pub fn usual_remote(&self) -> Result<Option<String>> {
        let listed = self.git("remote").text()?;
        let names: Vec<&str> = listed.lines().collect();
        let only = names.first().filter(|_| names.len() == 1);
        Ok(names.iter().find(|name| **name == "origin").or(only).map(|name| (*name).to_owned()))
    }

    /// As git would use it, and as the config has it. They differ through `insteadOf`.
    pub fn remote_urls(&self, remote: &str) -> Result<Vec<String>> {
        let Some(written) = self.git("config --get").arg(format!("remote.{remote}.url")).maybe()?
        else {
            return Ok(Vec::new());
        };
        Ok(vec![self.remote_url(remote)?, written])
    }
}

impl Remote {
    pub fn default_branch(&self) -> Result<Option<String>> {
        let listed =
            self.listing(|| self.repo.git("ls-remote --symref --").args([&self.name, "HEAD"]))?;
        let branch = listed
            .lines()
            .find_map(|line| line.strip_prefix("ref: refs/heads/")?.split('\t').next());
        Ok(branch.map(str::to_owned))
    }

    pub fn branches(&self) -> Result<Vec<String>> {
        let listed = self.listing(|| self.repo.git("ls-remote --heads --").arg(&self.name))?;
        Ok(listed
            .lines()
            .filter_map(|line| Some(line.split_once("\trefs/heads/")?.1.to_owned()))
            .collect())
    }

    pub fn tip(&self, branch: &str) -> Result<Option<CommitId>> {
        let name = format!("refs/heads/{branch}");
        let listed = self.listing(|| self.repo.git("ls-remote --").args([&self.name, &name]))?;
        let mut pairs = listed.lines().filter_map(|line| line.split_once('\t'));
        Ok(pairs.find(|(_, found)| *found == name).map(|(id, _)| CommitId(id.to_owned())))
    }

    pub fn fetch(&self, branch: &str) -> Result<CommitId> {
        let mut repos = FETCHING.lock().unwrap_or_else(PoisonError::into_inner);
        let turn = Arc::clone(repos.entry(self.repo.git_dir.clone()).or_default());
        drop(repos);
        let _turn = turn.lock().unwrap_or_else(PoisonError::into_inner);
        let own = fetched_ref(&self.name, branch);
        files::remove(&self.repo.git_dir.join(format!("{own}.lock")))?;
        let words = "fetch --quiet --no-tags --no-prune --no-write-fetch-head --no-recurse-submodules --refmap= --";
        self.listing(|| {
            self.repo.git(words).args([&self.name, &format!("+refs/heads/{branch}:{own}")])
        })?;
        self.repo.git("rev-parse --verify").arg(own).id()
    }

    /// Pushes the worktree's recorded head, through the user's `pre-push` hook.
    pub fn push(&self, tree: &Worktree) -> Result<PushStatus> {
        let head = &tree.tree.head;
        let theirs = self.tip(&tree.branch)?;
        match &theirs {
            Some(tip) if tip == head => return Ok(PushStatus::Done),
            // A commit that is not here at all is someone else's.
            Some(tip) if !self.repo.contains(head, tip).unwrap_or(false) => {
                return Ok(PushStatus::Diverged);
            }
            _ => {}
        }
        if tree.pre_push(&self.name, theirs.as_ref())? {
            self.listing(|| self.repo.git("lfs push --").arg(&self.name).arg(head))?;
        }
        let refspec = format!("{head}:{}", tree.branch_ref());
        let words = "push --porcelain --no-verify --no-follow-tags --no-force --";
        let output = self.run(|| tree.git(words).args([&self.name, &refspec]))?;
        faults::point("pull-after-push");
        match output.code {
            Some(0) => Ok(PushStatus::Done),
            _ if output.printed().contains("\t[rejected]") => Ok(PushStatus::Diverged),
            _ => Err(self.failure(output)),
        }
    }

    fn listing(&self, command: impl Fn() -> Command) -> Result<String> {
        match self.run(command)? {
            output if output.code == Some(0) => {
                Ok(String::from_utf8_lossy(&output.stdout).into_owned())
            }
            output => Err(self.failure(output)),
        }
    }

    fn run(&self, command: impl Fn() -> Command) -> Result<Output> {
        let with_timeout = || {
            command()
                .env("LC_ALL", "C")
                .env("GIT_HTTP_LOW_SPEED_LIMIT", "1")
                .env("GIT_HTTP_LOW_SPEED_TIME", "120")
        };
        let output = with_timeout().output()?;
        let has_no_login = output.code != Some(0) && output.printed().contains("could not read ");
        let Some(header) = self.authorization.as_ref().filter(|_| has_no_login) else {
            return Ok(output);
        };
        // In the environment it is on no command line, and no credential helper is told to store it.
        let given = self
            .repo
            .git
            .environment
            .get("GIT_CONFIG_COUNT")
            .and_then(|count| count.to_str()?.parse().ok());
        let index: usize = given.unwrap_or(0);
        let url = self.repo.remote_url(&self.name)?;
        with_timeout()
            .env("GIT_CONFIG_COUNT", (index + 1).to_string())
            .env(&format!("GIT_CONFIG_KEY_{index}"), format!("http.{url}.extraHeader"))
            .env(&format!("GIT_CONFIG_VALUE_{index}"), format!("Authorization: {header}"))
            .output()
    }

    fn failure(&self, output: Output) -> GitError {
        let printed = output.printed();
        if OUTAGES.iter().any(|sign| printed.contains(sign)) {
            let name = text::subject(&self.name);
            return GitError::Outage(format!("the remote {name} cannot be reached"));
        }
        match output.error() {
            // git may print the header, or an address with a password.
            GitError::Command { verb, output: printed } => {
                let login =
                    self.authorization.as_deref().and_then(|header| header.split(' ').next_back());
                let lines = printed.lines().filter(|line| line.trim() != "remote:");
                let printed = hidden(&lines.collect::<Vec<_>>().join("\n"), login.as_slice());
                GitError::Command { verb, output: printed }
            }
            error => error,
        }
    }
}
