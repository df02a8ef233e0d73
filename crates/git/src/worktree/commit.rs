//! Committing what an agent left.

use std::path::Path;

use inspan_core::job::{CommitProblem, CommitResult};
use inspan_core::workspace::WorktreeRecord;
use inspan_core::{CommitId, text};
use inspan_sys::faults;

use crate::command::shown;
use crate::command::status::Status;
use crate::worktree::Worktree;
use crate::worktree::hooks::HookFailure;
use crate::{GitError, Result};

/// A hook may format files, which then need another commit. This limits how often.
const MOST_COMMITS: usize = 3;

/// The files in a git directory that show an operation half done. A merge is not among them:
/// committing finishes it.
pub(crate) const OPERATIONS: [(&str, &str); 5] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("BISECT_LOG", "bisect"),
];

impl Worktree {
    pub fn commit(
        &self,
        message: &str,
    ) -> Result<std::result::Result<CommitResult, CommitProblem>> {
        if self.repair()? {
            return Ok(Err(CommitProblem::WorktreeRemade));
        }
        let operation = OPERATIONS.iter().find(|(file, _)| self.entry.join(file).exists());
        if let Some(name) = operation.map(|(_, name)| *name).or(self.operation_in_sandbox()) {
            return Ok(Err(CommitProblem::InProgress { operation: name.to_owned() }));
        }
        self.clear_hidden_flags(&self.index())?;
        self.update_stale_submodules()?;
        let mut has_own_commits = None;
        for _ in 0..=MOST_COMMITS {
            let status = self.status()?;
            if !status.is_on(&self.branch) && !self.return_to_branch(&status)? {
                return Ok(Err(CommitProblem::OffBranch { branch: self.branch.clone() }));
            }
            let inner = shown(status.dirty_submodules.iter().chain(status.nested_repos()));
            if !inner.is_empty() {
                return Ok(Err(CommitProblem::DirtySubmodules { paths: inner }));
            }
            let files = self.undecided(&status.conflicted);
            if !files.is_empty() {
                return Ok(Err(CommitProblem::Undecided { files }));
            }
            let head = self.head_or_recorded(&status)?;
            let has_own_commits = *has_own_commits.get_or_insert(head != self.tree.head);
            let merging = self.merge_head()?;
            let base_commit = self.newest_base_in(&head)?;
            let theirs = merging.as_ref().unwrap_or(&base_commit);
            if !status.is_clean() {
                let added = self.git("add --all --sparse").env("LANGUAGE", "en").output()?;
                if added.code != Some(0) {
                    let output = added.printed();
                    if output.contains("LF would be replaced by") {
                        return Ok(Err(CommitProblem::LineEndings { output }));
                    }
                    return Err(added.error());
                }
                self.unstage(&self.index(), &head, &status.not_work)?;
            }
            self.unstage_copies(&self.index(), theirs)?;
            self.unstage_what_is_not_work(theirs)?;
            let files = self.files_with_markers(theirs)?;
            if !files.is_empty() {
                return Ok(Err(CommitProblem::ConflictMarkers { files }));
            }
            let staged = self
                .git("diff-index --cached --quiet --ignore-submodules=none HEAD --")
                .maybe()?
                .is_none();
            if staged || merging.is_some() {
                faults::point("commit-before");
                let failure = self.commit_with_hooks(message)?;
                faults::point("commit-after");
                if let Some(HookFailure { hook, mut output }) = failure {
                    if hook != "pre-commit" {
                        output += "\nThe message was the task's title, which `inspan edit` can change with --title.";
                    }
                    return Ok(Err(CommitProblem::HookRefused { hook: Some(hook), output }));
                }
            } else if status.is_clean() {
                let changes = self.repo.changes(&base_commit, &head)?;
                let files = shown(
                    changes.iter().take(WorktreeRecord::FILES_NAMED).map(|change| &change.path),
                );
                let mut left_out = self.ignored()?;
                left_out.retain(|path| {
                    !self.tree.copied.iter().any(|copy| Path::new(path) == Path::new(copy))
                });
                left_out.extend(self.made_by_setup(&status));
                let stashed = self.collect_stash()?.iter().map(ToString::to_string).collect();
                let own_message = if has_own_commits {
                    self.own_message(&base_commit, &head, message)?
                } else {
                    None
                };
                return Ok(Ok(CommitResult {
                    head,
                    base_commit,
                    files,
                    left_out,
                    stashed,
                    own_message,
                }));
            }
        }
        let status = self.status()?;
        let files = text::listing(&shown(status.changed.iter().chain(&status.untracked)));
        Err(GitError::Unusable(format!("a hook or filter keeps changing {files}")))
    }

    /// The message of the work's one commit, or else `title` and those of all its commits. Those that
    /// only say `title`, or one word such as "wip", are left out.
    fn own_message(&self, base: &CommitId, head: &CommitId, title: &str) -> Result<Option<String>> {
        let log = self.git("log -z --reverse --first-parent --no-merges --format=%B");
        let log = log.arg(format!("{base}..{head}")).text()?;
        let messages = log.split_terminator('\0').map(str::trim);
        let says_more = |message: &&str| {
            message.lines().next() != Some(title) && message.contains(char::is_whitespace)
        };
        Ok(match messages.filter(says_more).collect::<Vec<_>>()[..] {
            [] => None,
            [only] => Some(only.to_owned()),
            ref several => Some(format!("{title}\n\n{}", several.join("\n\n"))),
        })
    }

    /// The worktree's head. If its branch was deleted under it, that is made again.
    fn head_or_recorded(&self, status: &Status) -> Result<CommitId> {
        if let Some(head) = &status.head {
            return Ok(head.clone());
        }
        self.make_branch(&self.tree.head).map(|()| self.tree.head.clone())
    }

    /// Moves the task's branch to HEAD, if every new commit there was made in this worktree.
    fn return_to_branch(&self, status: &Status) -> Result<bool> {
        self.must_not_share_branch()?;
        let tip = self.tip_or_recorded()?;
        let Some(head) = &status.head else { return Ok(false) };
        if !self.repo.contains(head, &tip)? {
            return Ok(false);
        }
        let moves = self.git("reflog show HEAD").arg("--format=%H %gs").text().unwrap_or_default();
        let made_here =
            |id: &CommitId| moves.lines().any(|line| line.starts_with(&format!("{id} commit")));
        let base = self.repo.base_tip(&self.base)?;
        if !self.git("rev-list HEAD --not").args([&tip, &base]).ids()?.iter().all(made_here) {
            return Ok(false);
        }
        self.move_branch(head)?;
        self.attach()?;
        if status.is_on(&self.base) && made_here(head) {
            return Err(GitError::Unusable(format!(
                "the agent checked out {0} and committed there, so {0} has work that nothing has checked\n\
                 The task's branch has it too. Move {0} back (see `git reflog {0}`); then retry.",
                self.base
            )));
        }
        Ok(true)
    }

    fn files_with_markers(&self, base: &CommitId) -> Result<Vec<String>> {
        let diff =
            |words| self.git(words).args(["--no-ext-diff", "--no-textconv", base.as_str(), "--"]);
        let suspects = diff("diff --cached -z --name-only --no-renames -G^(<{7}|>{7})[[:blank:]]");
        let mut files = Vec::new();
        for path in suspects.arg(":(attr:!conflict-marker-size)").records()? {
            let patch =
                diff("--literal-pathspecs diff --cached --no-color -U0").arg(&path).text()?;
            if patch.contains("\n+<<<<<<< ") || patch.contains("\n+>>>>>>> ") {
                files.push(path.display().to_string());
            }
        }
        Ok(files)
    }
}
