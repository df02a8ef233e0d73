//! Changes that git reports in a worktree and that no agent made.
//!
//! Setup may write files that are not ignored. And a file that was committed before its attributes
//! were, such as one with CRLF under `text eol=lf`, shows as changed as soon as it is checked out.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use inspan_core::CommitId;
use inspan_core::workspace::is_manifest;
use inspan_sys::{IoContext, digest, files};

use crate::Result;
use crate::command::shown;
use crate::command::status::{Status, TrackedFile};
use crate::worktree::Worktree;

/// In a worktree's entry: the files that setup made or changed, each with a digest of its contents.
pub(crate) const SETUP_FILES: &str = "inspan-setup-files";

type SetupFiles = BTreeMap<String, String>;

impl Worktree {
    /// After the first setup: all that is not staged is its doing.
    pub fn record_setup_files(&self) -> Result<()> {
        let status = self.status()?;
        let unstaged = status.changed.iter().filter(|path| !status.staged.contains(path));
        self.add_setup_files(unstaged.chain(&status.untracked))
    }

    /// After a setup that ran again for a changed manifest. What it did to tracked files and to lock
    /// files follows from that change, and so is part of the work.
    pub fn record_new_setup_files(&self) -> Result<()> {
        self.add_setup_files(self.status()?.untracked.iter().filter(|path| !is_manifest(path)))
    }

    /// The tracked files that setup has edited, and the files that it made and git does not ignore.
    pub fn unignored_setup_files(&self) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let mut made: Vec<PathBuf> = self.setup_files().into_keys().map(Into::into).collect();
        made.retain(|path| self.path().join(path).symlink_metadata().is_ok());
        if made.is_empty() {
            return Ok(Default::default());
        }
        let tracked = BTreeSet::from_iter(self.git("ls-files -z").records()?);
        Ok(made.into_iter().partition(|path| tracked.contains(path)))
    }

    fn add_setup_files<'a>(&self, paths: impl Iterator<Item = &'a PathBuf>) -> Result<()> {
        let entry = |path: &PathBuf| Some((path.to_str()?.to_owned(), self.digest_of(path)));
        let mut new: SetupFiles = paths.filter_map(entry).collect();
        if new.is_empty() {
            return Ok(());
        }
        let mut all = self.setup_files();
        all.append(&mut new);
        let record = self.entry.join(SETUP_FILES);
        Ok(files::replace(&record, &serde_json::to_vec(&all).at("write", &record)?)?)
    }

    fn setup_files(&self) -> SetupFiles {
        let record = fs::read(self.entry.join(SETUP_FILES)).unwrap_or_default();
        serde_json::from_slice(&record).unwrap_or_default()
    }

    fn is_as_setup_left_it(&self, known: &SetupFiles, path: &Path) -> bool {
        let recorded = path.to_str().and_then(|path| known.get(path));
        recorded.is_some_and(|recorded| *recorded == self.digest_of(path))
    }

    /// Of a file, or of a symlink's target. Empty for anything else.
    fn digest_of(&self, path: &Path) -> String {
        contents(&self.path().join(path)).map(|bytes| digest(&bytes)).unwrap_or_default()
    }

    /// Those of a status that are still as setup left them.
    pub(crate) fn made_by_setup(&self, status: &Status) -> Vec<String> {
        let known = self.setup_files();
        shown(&status.not_work).into_iter().filter(|path| known.contains_key(path)).collect()
    }

    pub(crate) fn has_tracked_setup_files(&self, status: &Status) -> bool {
        let made = self.made_by_setup(status);
        status.edited.iter().any(|blob| made.iter().any(|path| blob.path == Path::new(path)))
    }

    /// Runs `reset`, and writes setup's edits to tracked files again afterwards. An edit is dropped
    /// if the file has changed in the commit.
    pub(crate) fn keeping_setup_edits(&self, reset: impl FnOnce() -> Result<()>) -> Result<()> {
        let known = self.setup_files();
        if known.is_empty() {
            return reset();
        }
        let mut edits = Vec::new();
        for blob in self.status()?.edited {
            if blob.mode.starts_with("100") && self.is_as_setup_left_it(&known, &blob.path) {
                edits.extend(contents(&self.path().join(&blob.path)).map(|bytes| (blob, bytes)));
            }
        }
        reset()?;
        for (blob, bytes) in edits {
            let staged =
                self.git("rev-parse --quiet --verify").arg(format!(":0:{}", blob.path.display()));
            if staged.maybe()? == Some(blob.id) {
                let file = self.path().join(blob.path);
                fs::write(&file, bytes).at("write", &file)?;
            }
        }
        Ok(())
    }

    pub(crate) fn hard_reset(&self, commit: &CommitId) -> Result<()> {
        self.git("reset --quiet --hard").arg(commit).run()
    }

    pub(crate) fn leave_out_what_is_not_work(&self, status: &mut Status) -> Result<()> {
        let mut not_work = BTreeSet::from_iter(self.as_checked_out(&status.edited)?);
        let known = self.setup_files();
        let is_setups = |path: &&PathBuf| {
            self.is_as_setup_left_it(&known, path) && !status.staged.contains(path)
        };
        not_work.extend(status.changed.iter().chain(&status.untracked).filter(is_setups).cloned());
        status.changed.retain(|path| !not_work.contains(path));
        status.untracked.retain(|path| !not_work.contains(path));
        status.not_work = not_work.into_iter().collect();
        Ok(())
    }

    /// An agent's own `git add --all` takes such changes along, and they are taken out again here.
    /// They stay if they are all that it changed, or if it changed attributes: that is deliberate.
    pub(crate) fn unstage_what_is_not_work(&self, base: &CommitId) -> Result<()> {
        let changes = self.repo.git.staged_changes(self.path(), base)?;
        let paths = || changes.iter().map(|change| &change.path);
        if changes.len() < 2 || paths().any(|path| path.ends_with(".gitattributes")) {
            return Ok(());
        }
        let edited = Vec::from_iter(changes.iter().filter_map(|change| change.before_edit.clone()));
        let mut not_work = self.as_checked_out(&edited)?;
        let known = self.setup_files();
        not_work.extend(paths().filter(|path| self.is_as_setup_left_it(&known, path)).cloned());
        if not_work.len() == changes.len() {
            return Ok(());
        }
        self.unstage(&self.index(), base, &not_work)
    }

    /// The files that hold exactly what a checkout of their blobs writes.
    fn as_checked_out(&self, blobs: &[TrackedFile]) -> Result<Vec<PathBuf>> {
        let blobs: Vec<&TrackedFile> =
            blobs.iter().filter(|blob| blob.mode.starts_with("100")).collect();
        if blobs.is_empty() {
            return Ok(Vec::new());
        }
        let scratch = tempfile::tempdir_in(&self.entry).at("write in", &self.entry)?;
        let index = scratch.path().join("index");
        let copies = scratch.path().join("files/");
        let entry = |blob: &&TrackedFile| {
            let about = format!("{} {}\t", blob.mode, blob.id);
            [about.as_bytes(), blob.path.as_os_str().as_bytes(), b"\0"].concat()
        };
        let entries: Vec<u8> = blobs.iter().flat_map(entry).collect();
        self.git("update-index --no-split-index -z --index-info")
            .index(&index)
            .input(entries)
            .run()?;
        // If a filter fails, a copy is missing, and its file counts as changed.
        self.git("checkout-index --all --prefix").arg(&copies).index(&index).output()?;
        let is_same = |path: &PathBuf| {
            let copy = copies.join(path);
            let file = self.path().join(path);
            let size = |path: &Path| path.metadata().map(|found| found.len()).ok();
            size(&copy) == size(&file) && contents(&copy) == contents(&file)
        };
        Ok(blobs.into_iter().map(|blob| blob.path.clone()).filter(is_same).collect())
    }
}

fn contents(path: &Path) -> Option<Vec<u8>> {
    match fs::read_link(path) {
        Ok(target) => Some(target.into_os_string().into_encoded_bytes()),
        Err(_) => path.is_file().then(|| fs::read(path).ok()).flatten(),
    }
}
