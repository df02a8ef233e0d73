//! Moving a base branch, together with every checkout of it.
//!
//! The branch is locked at its old commit by a prepared `update-ref` transaction. Each checkout is
//! then locked, verified and written, and only then is the transaction committed. If inspan dies,
//! git sees the end of its input and aborts.

pub(crate) mod build_commits;
pub(crate) mod commit_message;
pub(crate) mod fast_forward_checkout;
mod prune_refs;

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Stdio};

use inspan_core::RandomId;
use inspan_core::landing::{BaseBranchUpdate, LandingObstacle};
use inspan_sys::{IoContext, faults, files};

pub use self::commit_message::CommitMessage;
use self::fast_forward_checkout::BaseCheckout;
use crate::repo::Repo;
use crate::repo::lock_file::foreign_lock;
use crate::worktree::Worktree;
use crate::{GitError, Result};

/// These refs record a landing in case the database loses it, and keep it from `git gc` for
/// `revert`.
fn landed_refs(task: &RandomId) -> [String; 2] {
    ["from", "to"].map(|end| format!("refs/inspan/landed/{task}-{end}"))
}

impl Repo {
    pub fn landing_of(&self, task: &RandomId) -> Result<Option<BaseBranchUpdate>> {
        let [from, to] = landed_refs(task).map(|name| self.resolve(&name));
        Ok(from?.zip(to?).map(|(from, to)| BaseBranchUpdate { from, to }))
    }

    /// A rebase or bisect of `branch` shows as a detached HEAD. The branch could be moved, but
    /// `rebase --abort` would then erase the landing.
    pub(crate) fn rewriting(&self, branch: &str) -> Option<LandingObstacle> {
        let full = format!("refs/heads/{branch}");
        let signs = [
            ("rebase-merge/head-name", full.as_str(), "rebase"),
            ("rebase-merge/update-refs", &full, "rebase"),
            ("rebase-apply/head-name", &full, "rebase"),
            ("BISECT_START", branch, "bisect"),
        ];
        let mut dirs =
            files::children(&self.git_dir.join("worktrees")).chain([self.git_dir.clone()]);
        dirs.find_map(|dir| {
            let (.., operation) = signs.iter().find(|(file, name, _)| {
                fs::read_to_string(dir.join(file))
                    .is_ok_and(|text| text.lines().any(|line| line == *name))
            })?;
            let linked = fs::read_to_string(dir.join("gitdir")).unwrap_or_default();
            let place = Path::new(linked.trim_end()).parent().unwrap_or(&self.path).display();
            Some(LandingObstacle::Busy(format!(
                "It waits for the {operation} of {branch} in {place} to end."
            )))
        })
    }
}

impl Worktree {
    /// Exists once landing has been tried with the staged commit.
    pub(crate) fn attempt_marker(&self) -> PathBuf {
        self.entry.join("inspan-landing")
    }

    fn base_checkouts(&self) -> Result<Vec<BaseCheckout<'_>>> {
        let checkouts = self.repo.checkouts()?.into_iter();
        let of_base = checkouts.filter(|checkout| checkout.branch.as_ref() == Some(&self.base));
        let present = of_base.filter(|checkout| checkout.path.join(".git").exists());
        present.map(|checkout| BaseCheckout::open(self, checkout.path)).collect()
    }

    /// Looks for obstacles without taking locks, so that a task can still be cancelled if its
    /// landing cannot work.
    pub fn obstacle_in_checkouts(
        &self,
        landing: &BaseBranchUpdate,
    ) -> Result<Option<LandingObstacle>> {
        let checkouts = self.base_checkouts()?;
        checkouts.iter().find_map(|checkout| checkout.obstacle(landing).transpose()).transpose()
    }

    /// Moves the base. Returns `None` once the base holds the landing, from this try or an earlier
    /// one. `parts` are the tasks in the landing.
    pub fn land(
        &self,
        landing: &BaseBranchUpdate,
        parts: &[(RandomId, BaseBranchUpdate)],
    ) -> Result<Option<LandingObstacle>> {
        if let Some(obstacle) = self.move_base(landing)? {
            return Ok(Some(obstacle));
        }
        for (task, part) in parts {
            let [from, to] = landed_refs(task);
            self.repo.set_own_ref(&from, &part.from)?;
            self.repo.set_own_ref(&to, &part.to)?;
        }
        Ok(None)
    }

    fn move_base(&self, landing: &BaseBranchUpdate) -> Result<Option<LandingObstacle>> {
        self.repair()?;
        let mut checkouts = self.base_checkouts()?;
        let was_tried = self.attempt_marker().exists();
        let branch_lock = self.repo.git_dir.join(format!("refs/heads/{}.lock", self.base));
        // Only inspan could have been moving the branch to this commit.
        let was_killed =
            fs::read_to_string(&branch_lock).is_ok_and(|text| text.trim() == landing.to.0);
        if was_killed {
            files::remove(&branch_lock)?;
        }
        if was_tried {
            checkouts.iter().try_for_each(BaseCheckout::clear_own_locks)?;
        }

        let tip = self.repo.base_tip(&self.base)?;
        if !self.repo.has_commit(&landing.to)? {
            return Ok(Some(LandingObstacle::MaybeLanded));
        }
        if self.repo.contains(&tip, &landing.to)? {
            checkouts.iter().try_for_each(BaseCheckout::forget_writing)?;
            return Ok(None);
        }
        if was_tried && !was_killed && self.reflog_has(landing)? {
            return Ok(Some(LandingObstacle::MaybeLanded));
        }
        if tip != landing.from {
            return Ok(Some(LandingObstacle::BaseMoved));
        }

        fs::write(self.attempt_marker(), "").at("write in", &self.entry)?;
        faults::point("land-before-lock");
        let transaction = match RefTransaction::prepare(self, landing) {
            Ok(transaction) => transaction,
            Err(_) if branch_lock.exists() => return Ok(Some(foreign_lock(&branch_lock))),
            Err(_) if self.repo.base_tip(&self.base)? != tip => {
                return Ok(Some(LandingObstacle::BaseMoved));
            }
            Err(error) => return Err(error),
        };
        for checkout in &mut checkouts {
            if let Some(obstacle) = checkout.lock(landing)? {
                return Ok(Some(obstacle));
            }
        }
        if let Some(obstacle) = self.repo.rewriting(&self.base) {
            return Ok(Some(obstacle));
        }
        faults::point("land-after-lock");
        let written = checkouts.iter_mut().try_for_each(|checkout| checkout.write(landing));
        let landed = written.and_then(|()| {
            faults::point("land-before-ref");
            transaction.commit()
        });
        if let Err(error) = landed {
            if self.repo.base_tip(&self.base)? == tip {
                checkouts.iter().try_for_each(BaseCheckout::undo)?;
            }
            return Err(error);
        }
        faults::point("land-after-ref");
        checkouts.iter().try_for_each(BaseCheckout::forget_writing)?;
        Ok(None)
    }

    fn reflog_has(&self, landing: &BaseBranchUpdate) -> Result<bool> {
        let moves =
            self.repo.git("reflog show --format=%H").arg(format!("refs/heads/{}", self.base));
        Ok(moves.ids()?.contains(&landing.to))
    }
}

/// Aborts if it is dropped.
struct RefTransaction {
    git: Child,
    replies: Option<BufReader<ChildStdout>>,
}

impl RefTransaction {
    /// git runs with the task's `HEAD`: with the user's, it would take a `HEAD.lock` that names no
    /// owner. Its directory is the user's checkout, so that a `reference-transaction` hook comes
    /// from there.
    fn prepare(
        worktree: &Worktree,
        BaseBranchUpdate { from, to }: &BaseBranchUpdate,
    ) -> Result<Self> {
        let update = worktree.repo.git("update-ref --stdin -m").arg("inspan: land");
        let mut command = update.env("GIT_DIR", &worktree.entry).process;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut git = command.spawn().at("run git in", worktree.path())?;
        let replies = git.stdout.take().map(BufReader::new);
        let mut transaction = Self { git, replies };
        let update = format!("start\nupdate refs/heads/{} {to} {from}\nprepare\n", worktree.base);
        transaction.send(&update, "prepare: ok").map(|()| transaction)
    }

    fn commit(mut self) -> Result<()> {
        self.send("commit\n", "commit: ok")
    }

    fn send(&mut self, commands: &str, expected: &str) -> Result<()> {
        let sent = self
            .git
            .stdin
            .as_mut()
            .is_some_and(|input| input.write_all(commands.as_bytes()).is_ok());
        let mut replies =
            self.replies.iter_mut().flat_map(|replies| replies.lines().map_while(|line| line.ok()));
        if sent && replies.any(|reply| reply == expected) {
            return Ok(());
        }
        let mut stderr = String::new();
        let _ = self.git.stderr.take().map(|mut errors| errors.read_to_string(&mut stderr));
        Err(GitError::Command { verb: "update-ref".to_owned(), output: stderr.trim().to_owned() })
    }
}

impl Drop for RefTransaction {
    fn drop(&mut self) {
        // Waiting closes its input.
        let _ = self.git.wait();
    }
}
