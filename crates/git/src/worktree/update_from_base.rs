//! Bringing a worktree up to a base that has moved.

use std::fs;
use std::path::{Path, PathBuf};

use inspan_core::CommitId;
use inspan_core::job::MergeWithBase;
use inspan_sys::{IoContext, faults};

use crate::Result;
use crate::command::shown;
use crate::worktree::Worktree;

/// The message of a commit that joins a rewritten base to its old history.
pub(crate) const REWRITTEN: &str = "The base, as it was rewritten";
/// The message of a merge of the base whose usual message a hook has refused.
pub(crate) const REFUSED_MERGE: &str = "Merge the base, until the work is squashed";
/// In a worktree's entry: the commit that is being merged in, and the base that it stands for.
pub(crate) const MERGING: &str = "inspan-merging";
/// In a worktree's entry: the conflicts that got no markers, with the times of their files.
const UNMARKED: &str = "inspan-unmarked";

impl Worktree {
    /// Merges the base without touching the worktree. Returns `None` if the base has not moved.
    /// `stack_base` replaces the base's tip.
    pub fn compare(&self, stack_base: Option<&CommitId>) -> Result<Option<MergeWithBase>> {
        let base = stack_base.cloned().map_or_else(|| self.repo.base_tip(&self.base), Ok)?;
        if base == self.tree.base_commit {
            return Ok(None);
        }
        if self.tree.head == self.tree.base_commit {
            return Ok(Some(MergeWithBase { merged: Some(base.clone()), base }));
        }
        let head = &self.tree.head;
        let theirs = self.mergeable(&base)?;
        let commit = |tree| {
            let usual = format!("Merge branch '{}' into {}\n", self.base, self.branch);
            let message = self.run_message_hooks(&usual)?.unwrap_or_else(|_| REFUSED_MERGE.into());
            let commit = self.repo.commit_tree(&tree, [head, &theirs], message);
            commit.args(self.repo.signing_flag()?).id()
        };
        let merged = self.repo.merge_tree(&theirs, head)?.map(commit).transpose()?;
        Ok(Some(MergeWithBase { base, merged }))
    }

    /// The base as a descendant of the commit that the work started from. Merging a rewritten base
    /// as it is would bring back the commits that the user dropped.
    fn mergeable(&self, base: &CommitId) -> Result<CommitId> {
        let start = &self.tree.base_commit;
        if self.repo.contains(base, start)? {
            return Ok(base.clone());
        }
        self.repo.commit_tree(&self.repo.tree_of(base)?, [start, base], REWRITTEN).id()
    }

    /// Returns the files that conflict, and those of them that got no markers.
    pub fn catch_up(&self, plan: &MergeWithBase) -> Result<(Vec<String>, Vec<String>)> {
        self.repair()?;
        // Only a repeat after a kill finds changes here, but those may be a person's.
        self.save_changes()?;
        self.remove_submodules_gone_from(&plan.base)?;
        self.keeping_setup_edits(|| {
            self.hard_reset(plan.merged.as_ref().unwrap_or(&self.tree.head))?;
            faults::point("catch-up-after-reset");
            if plan.merged.is_some() {
                return self.update_submodules();
            }
            let theirs = self.mergeable(&plan.base)?;
            fs::write(self.entry.join(MERGING), format!("{theirs} {}", plan.base))
                .at("write in", &self.entry)?;
            self.merge_unfinished(&theirs, &plan.base)
        })?;
        if plan.merged.is_some() {
            return Ok(Default::default());
        }
        let conflicted = self.status()?.conflicted;
        let has_markers = |path: &&PathBuf| {
            fs::read(self.path().join(path)).is_ok_and(|bytes| {
                bytes.split(|byte| *byte == b'\n').any(|line| line.starts_with(b"<<<<<<<"))
            })
        };
        let unmarked: Vec<&PathBuf> = conflicted.iter().filter(|path| !has_markers(path)).collect();
        let stamps: String = unmarked.iter().map(|path| self.stamp(path)).collect();
        fs::write(self.entry.join(UNMARKED), stamps).at("write in", &self.entry)?;
        Ok((shown(&conflicted), shown(unmarked)))
    }

    /// Merges without committing, and leaves any conflicts in the files.
    pub(crate) fn merge_unfinished(&self, theirs: &CommitId, attributes: &CommitId) -> Result<()> {
        let settings = ["rerere.enabled=false".into()];
        let words = "merge --no-commit --no-ff --no-squash --no-autostash --no-verify-signatures";
        let merge = self.repo.git.configured(self.path(), &settings, words);
        merge.env("GIT_ATTR_SOURCE", attributes).arg(theirs).maybe()?;
        self.update_submodules()
    }

    /// The commit that a half-done merge is taking in.
    pub(crate) fn merge_head(&self) -> Result<Option<CommitId>> {
        // It is a file with every ref backend, and seldom there.
        if !self.entry.join("MERGE_HEAD").exists() {
            return Ok(None);
        }
        Ok(self.git("rev-parse --quiet --verify MERGE_HEAD").maybe()?.map(CommitId))
    }

    /// Those of `conflicted` that got no markers, and have not been touched since. Committing them
    /// as they are would silently undo the base's side.
    pub(crate) fn undecided(&self, conflicted: &[PathBuf]) -> Vec<String> {
        let stamps = fs::read_to_string(self.entry.join(UNMARKED)).unwrap_or_default();
        shown(conflicted.iter().filter(|path| stamps.contains(&self.stamp(path))))
    }

    /// A line that changes when the file is written.
    fn stamp(&self, path: &Path) -> String {
        let modified =
            self.path().join(path).symlink_metadata().and_then(|found| found.modified()).ok();
        format!("{path:?} {modified:?}\n")
    }

    /// The newest commit of the base that `head` has taken in.
    pub(crate) fn newest_base_in(&self, head: &CommitId) -> Result<CommitId> {
        let mut known = self.tree.base_commit.clone();
        let tip = self.repo.find_base(&self.base)?;
        if tip.as_ref() != Some(&known) && !self.repo.has_commit(&known)? {
            let shared = self.repo.merge_base(head, &self.repo.base_tip(&self.base)?)?;
            return Ok(shared.unwrap_or_else(|| head.clone()));
        }
        let merging = fs::read_to_string(self.entry.join(MERGING)).unwrap_or_default();
        if let Some((theirs, base)) = merging.split_once(' ')
            && let theirs = CommitId(theirs.into())
            && let base = CommitId(base.into())
            && self.repo.contains(head, &theirs).unwrap_or(false)
            && self.repo.contains(&theirs, &known)?
        {
            known = base;
        }
        let Some(tip) = tip else { return Ok(known) };
        match self.repo.merge_base(head, &tip)? {
            // The agent took in more of the base, or moved its work elsewhere on it.
            Some(shared)
                if self.repo.contains(&shared, &known)? || !self.repo.contains(head, &known)? =>
            {
                Ok(shared)
            }
            _ => Ok(known),
        }
    }
}
