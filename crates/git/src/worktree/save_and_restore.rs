//! Saving a worktree under a ref, and bringing it back.
//!
//! The saved commit's tree is the files. Its first parent is HEAD and its second the index. Its
//! third holds the rest: the branch, a merge's state and, as its parents, every commit that HEAD
//! has been at, any earlier save and the last checkpoint.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use inspan_core::CommitId;
use inspan_sys::{IoContext, faults, files};

use crate::command::{records, shown};
use crate::worktree::Worktree;
use crate::worktree::index::copy_index;
use crate::worktree::non_agent_changes::SETUP_FILES;
use crate::worktree::per_task_stash;
use crate::worktree::unsaved_in_submodules::UnsavedWork;
use crate::worktree::update_from_base::MERGING;
use crate::{GitError, Result};

/// The files of a worktree's entry that are saved: those of a half-done merge, and inspan's records.
const ENTRY_FILES: [&str; 9] = [
    "CHERRY_PICK_HEAD",
    "MERGE_HEAD",
    "MERGE_MODE",
    "MERGE_MSG",
    "REBASE_HEAD",
    "REVERT_HEAD",
    MERGING,
    SETUP_FILES,
    per_task_stash::LIST,
];
/// The directories there in which a half-done rebase or cherry-pick has its to-do list. In a save,
/// each of their files is named `DIRECTORY:FILE`.
const ENTRY_DIRS: [&str; 3] = ["rebase-apply", "rebase-merge", "sequencer"];

impl Worktree {
    pub(crate) fn saved_ref(&self) -> String {
        format!("refs/inspan/saved/{}", self.token)
    }

    /// Returns the ignored files, and the reason if the worktree cannot be saved.
    pub fn inspect_for_saving(&self) -> Result<(Vec<String>, Option<String>)> {
        self.must_be_in_place()?;
        if self.is_linked() {
            Ok((shown(&self.ignored_paths()?), self.unsavable()?))
        } else {
            Ok(Default::default())
        }
    }

    /// Where the branch was when the worktree was last saved.
    pub(crate) fn saved_tip(&self) -> Result<Option<CommitId>> {
        self.tree.saved.as_ref().map_or(Ok(None), |name| self.tip_in(name))
    }

    pub(crate) fn tip_in(&self, saved: &str) -> Result<Option<CommitId>> {
        Ok(self.note_in(saved, "tip")?.map(|tip| CommitId(String::from_utf8_lossy(&tip).into())))
    }

    /// Reads a file from the third parent of a saved commit.
    pub(crate) fn note_in(&self, saved: &str, name: &str) -> Result<Option<Vec<u8>>> {
        self.repo.file_at(&CommitId(format!("{saved}^3")), name, u64::MAX)
    }

    fn unsavable(&self) -> Result<Option<String>> {
        let in_checkout = |checkout: &Path, work: &str| {
            format!(
                "{} is a repository of its own, with {work} nowhere else\n\
                 Push that work or delete the directory, then clean again.",
                checkout.display()
            )
        };
        let foreign = self.foreign_repos()?;
        if let Some(path) = self.status()?.nested_repos().chain(&foreign).next() {
            return Ok(Some(in_checkout(&self.path().join(path), "work that exists")));
        }
        Ok(self.unsaved_in_submodules()?.map(|unsaved| match unsaved {
            UnsavedWork::Files { checkout } => in_checkout(&checkout, "changes that exist"),
            UnsavedWork::Commit { checkout, commit } => {
                in_checkout(&checkout, &format!("a commit, {commit}, that exists"))
            }
            UnsavedWork::CommitInRemoved { clone, commit } => format!(
                "{} is the clone of a removed submodule, with a commit, {commit}, that exists nowhere else\n\
                 Fetch that from it or delete the directory, then clean again.",
                clone.display()
            ),
        }))
    }

    /// Returns the ref.
    pub fn save(&self) -> Result<String> {
        self.repair()?;
        self.collect_stash()?;
        match self.unsavable()? {
            Some(why) => Err(GitError::Unusable(why)),
            None => self.snapshot_to_ref(),
        }
    }

    /// The tree that the work would be committed as; `None` if the worktree is gone. It changes
    /// nothing there, so an agent may be at work.
    pub fn files_tree(&self) -> Result<Option<CommitId>> {
        self.is_linked().then(|| self.tree_without(&self.status()?.not_work)).transpose()
    }

    /// The tree of all files, untracked ones included, but for the changes to `left_out`.
    fn tree_without(&self, left_out: &[PathBuf]) -> Result<CommitId> {
        let scratch = tempfile::tempdir_in(&self.entry).at("write in", &self.entry)?;
        let index = scratch.path().join("index");
        copy_index(&self.index(), &index)?;
        self.clear_hidden_flags(&index)?;
        self.add_all(&index)?;
        self.unstage_copies(&index, &self.tree.base_commit)?;
        self.unstage(&index, &CommitId("HEAD".to_owned()), left_out)?;
        self.git("write-tree").index(&index).id()
    }

    pub(crate) fn snapshot_to_ref(&self) -> Result<String> {
        let saved = self.snapshot()?;
        faults::point("cleanup-before-ref");
        self.repo.set_own_ref(&self.saved_ref(), &saved)?;
        Ok(self.saved_ref())
    }

    /// The commit that saving would keep. An agent may be at work meanwhile.
    pub fn snapshot(&self) -> Result<CommitId> {
        let repo = &self.repo;
        if !self.is_linked() {
            return Err(GitError::Unusable("the worktree is gone".into()));
        }
        let files = self.tree_without(&[])?;
        let tip = self.tip_or_recorded()?;
        let head =
            self.git("rev-parse --quiet --verify HEAD").maybe()?.map_or(tip.clone(), CommitId);

        let conflicts = self.git("ls-files -z --unmerged").bytes()?;
        let stages: Vec<String> =
            records(&conflicts).map(|stage| String::from_utf8_lossy(stage).into()).collect();
        let staged = self.staged_tree(&stages)?;
        let notes = self.write_notes(&tip, conflicts, &stages)?;
        let visited = self.visited(tip)?;

        let notes = self.git("mktree").input(notes).id()?;
        let rest = repo.commit_tree(&notes, &visited, "The rest").id()?;
        let staged = repo.commit_tree(&staged, [&head], "The index").id()?;
        let message = format!("The workspace of {}", self.branch);
        repo.commit_tree(&files, [&head, &staged, &rest], message).id()
    }

    /// The index without its conflicts, which no tree can hold. `stages` are their entries.
    fn staged_tree(&self, stages: &[String]) -> Result<CommitId> {
        let index = self.entry.join("inspan-index");
        copy_index(&self.index(), &index)?;
        let conflicted = stages.iter().filter_map(|stage| Some(stage.split_once('\t')?.1));
        self.git("update-index --force-remove -z --stdin").index(&index).paths(conflicted).run()?;
        self.git("write-tree").index(&index).id()
    }

    /// Returns the entries of the third parent's tree, as `mktree` reads them.
    fn write_notes(&self, tip: &CommitId, conflicts: Vec<u8>, stages: &[String]) -> Result<String> {
        let on_branch = self.repo.git.branch_at(self.path())?.as_ref() == Some(&self.branch);
        let mut notes = vec![("tip", tip.0.clone().into_bytes()), ("conflicts", conflicts)];
        notes.extend(on_branch.then_some(("on-branch", Vec::new())));
        notes.extend(
            ENTRY_FILES
                .iter()
                .filter_map(|name| Some((*name, fs::read(self.entry.join(name)).ok()?))),
        );
        let mut notes: Vec<(String, Vec<u8>)> =
            notes.into_iter().map(|(name, content)| (name.to_owned(), content)).collect();
        for dir in ENTRY_DIRS {
            notes.extend(files::children(&self.entry.join(dir)).filter_map(|file| {
                Some((format!("{dir}:{}", file.file_name()?.to_str()?), fs::read(&file).ok()?))
            }));
        }
        let mut entries = String::new();
        for (name, content) in notes {
            let blob = self.git("hash-object -w --stdin").input(content).id()?;
            entries += &format!("100644 blob {blob}\t{name}\n");
        }
        // The sides of a conflict are kept from `git gc`.
        let blobs = stages.iter().filter(|stage| !stage.starts_with("160000"));
        let blobs: BTreeSet<&str> = blobs.filter_map(|stage| stage.split(' ').nth(1)).collect();
        entries.extend(blobs.iter().map(|blob| format!("100644 blob {blob}\t{blob}\n")));
        Ok(entries)
    }

    /// The fewest commits from which everything that must be kept, besides HEAD, is reachable.
    fn visited(&self, tip: CommitId) -> Result<Vec<CommitId>> {
        let mut visited = self.git("reflog show --format=%H HEAD").ids().unwrap_or_default();
        visited.extend(self.merge_head()?);
        visited.extend(self.repo.resolve(&self.saved_ref())?.into_iter().chain([tip]));
        visited.extend(per_task_stash::read(&self.entry).into_iter().map(|entry| entry.commit));
        visited.extend(self.last_checkpoint()?);
        visited.extend(self.repo.resolve(&self.sandbox_ref())?);
        self.git("merge-base --independent").args(BTreeSet::from_iter(visited)).ids()
    }

    /// Makes the worktree again as it was saved, or from its head if it never was. With
    /// `kept_branch`, its branch may have moved since.
    pub fn restore(&self, kept_branch: bool) -> Result<()> {
        let Some(name) = &self.tree.saved else { return self.make(None) };
        if self.is_complete() {
            return Ok(());
        }
        let gone = || GitError::Unusable(format!("{name}, which held it, has been deleted"));
        let saved = self.repo.resolve(name)?.ok_or_else(gone)?;
        let head = self.repo.resolve(&format!("{saved}^1"))?.ok_or_else(gone)?;
        self.remove_files_and_entry()?;
        let was = self.saved_tip()?.ok_or_else(gone)?;
        match self.repo.tip(&self.branch)? {
            None => self.make_branch(&was)?,
            Some(tip) if tip == was || kept_branch => {}
            Some(_) => {
                let branch = &self.branch;
                return Err(GitError::Unusable(format!(
                    "the branch {branch} is no longer the task's\nRename it with `git branch -m`, and try again."
                )));
            }
        }
        let unmoved = self.repo.tip(&self.branch)?.as_ref() == Some(&head);
        let on_branch =
            self.note_in(name, "on-branch")?.is_some() && unmoved && !self.is_branch_in_use()?;
        self.link((!on_branch).then_some(&head))?;
        self.unpack(&saved)?;
        self.finish()?;
        self.mark_complete()
    }

    /// Sets the files, the index and any half-done merge.
    pub(crate) fn unpack(&self, saved: &CommitId) -> Result<()> {
        let note = |name| self.note_in(saved.as_str(), name);
        self.git("read-tree --reset -u").arg(saved).run()?;
        self.git("read-tree --reset").arg(format!("{saved}^2")).run()?;
        self.git("update-index -z --index-info")
            .input(note("conflicts")?.unwrap_or_default())
            .run()?;
        self.git("update-index -q --unmerged --refresh").maybe()?;
        for name in ENTRY_FILES {
            let path: &Path = &self.entry.join(name);
            match note(name)? {
                Some(content) => fs::write(path, content).at("write", path)?,
                None => files::remove(path)?,
            }
        }
        for name in self.repo.names_at(&CommitId(format!("{saved}^3")), ".")? {
            let parts = name.split_once(':').filter(|(dir, _)| ENTRY_DIRS.contains(dir));
            let Some((dir, file)) = parts else { continue };
            let dir = self.entry.join(dir);
            let content = self.note_in(saved.as_str(), &name)?.unwrap_or_default();
            files::private_dir(&dir)?;
            fs::write(dir.join(file), content).at("write in", &dir)?;
        }
        Ok(())
    }
}
