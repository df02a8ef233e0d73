//! Copying ignored files, such as `.env`, from the user's checkout into a worktree.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use inspan_core::CommitId;
use inspan_sys::{IoContext, files};

use crate::Result;
use crate::worktree::Worktree;

/// In the user's checkout: patterns of ignored files to copy, written as in a `.gitignore`.
const INCLUDE_FILE: &str = ".worktreeinclude";

impl Worktree {
    /// Copies the ignored files that match `patterns` or `.worktreeinclude`. Returns the ignored
    /// files and directories that they are or lie in.
    pub fn copy_in(&self, patterns: &[String]) -> Result<Vec<String>> {
        let mut copied = BTreeSet::new();
        // The best comes last, and so its files stay.
        for checkout in self.repo.users_checkouts().iter().rev() {
            copied.extend(self.copy_from(checkout, patterns)?);
        }
        Ok(copied.into_iter().collect())
    }

    /// The same worktree, once [`Worktree::copy_in`] has returned these.
    pub fn with_copied(mut self, copied: Vec<String>) -> Self {
        self.tree.copied = copied;
        self
    }

    /// For each of the user's checkouts, best first, the files that would be copied from it.
    pub fn files_to_copy(&self, patterns: &[String]) -> Result<Vec<(PathBuf, Vec<PathBuf>)>> {
        let mut all = Vec::new();
        for checkout in self.repo.users_checkouts() {
            let wanted = self.wanted_from(&checkout, patterns)?;
            let paths = Vec::from_iter(wanted.into_iter().filter(|path| is_fit(&checkout, path)));
            all.extend((!paths.is_empty()).then_some((checkout, paths)));
        }
        Ok(all)
    }

    fn wanted_from(&self, checkout: &Path, patterns: &[String]) -> Result<BTreeSet<PathBuf>> {
        let mut wanted = self.matching(checkout, patterns)?;
        if checkout.join(INCLUDE_FILE).is_file() {
            wanted.extend(self.included(checkout)?);
        }
        Ok(wanted)
    }

    fn copy_from(&self, checkout: &Path, patterns: &[String]) -> Result<BTreeSet<String>> {
        let wanted = self.wanted_from(checkout, patterns)?;
        if wanted.is_empty() {
            return Ok(BTreeSet::new());
        }
        let ignored = self.repo.git.ignored(checkout)?;
        let ignored: BTreeSet<&Path> = ignored.iter().map(AsRef::as_ref).collect();
        let tracked: BTreeSet<_> = self.git("ls-files -z").records()?.into_iter().collect();

        let mut copied = BTreeSet::new();
        for path in wanted {
            // A directory that the base has files in is not all the user's.
            let is_users = |top: &&Path| {
                let next = tracked.range(top.to_path_buf()..).next();
                ignored.contains(top) && !next.is_some_and(|file| file.starts_with(top))
            };
            if !tracked.contains(&path) && self.copy_one(checkout, &path)? {
                copied
                    .insert(path.ancestors().find(is_users).unwrap_or(&path).display().to_string());
            }
        }
        Ok(copied)
    }

    /// git follows no symlink on the way to these.
    pub(crate) fn matching(
        &self,
        checkout: &Path,
        patterns: &[String],
    ) -> Result<BTreeSet<PathBuf>> {
        if patterns.is_empty() {
            return Ok(BTreeSet::new());
        }
        let specs = patterns.iter().map(|pattern| pattern.trim_end_matches('/'));
        let specs = specs.flat_map(|spec| [format!(":(glob){spec}"), format!(":(glob){spec}/**")]);
        let listed =
            self.repo.git.at(checkout, "ls-files -z --others --ignored --exclude-standard --");
        Ok(listed.args(specs).records()?.into_iter().collect())
    }

    /// A virtual environment is left out, as its copy would run the code of the user's checkout.
    fn included(&self, checkout: &Path) -> Result<Vec<PathBuf>> {
        let ignored = BTreeSet::from_iter(self.repo.git.ignored(checkout)?);
        let listed = self.repo.git.at(checkout, "ls-files -z --others --ignored --exclude-from");
        let mut paths = listed.arg(INCLUDE_FILE).records()?;
        let is_wanted =
            |top: &Path| ignored.contains(top) && !checkout.join(top).join("pyvenv.cfg").exists();
        paths.retain(|path| path.ancestors().any(is_wanted));
        Ok(paths)
    }

    pub(crate) fn copy_one(&self, checkout: &Path, path: &Path) -> Result<bool> {
        let from = checkout.join(path);
        let to = self.path().join(path);
        let mut parents = path.ancestors().skip(1).map(|parent| self.path().join(parent));
        if parents.any(|parent| parent.is_symlink() || parent.is_file()) {
            return Ok(false);
        }
        let fit = is_fit(checkout, path);
        if fit {
            let parent = to.with_file_name("");
            fs::create_dir_all(&parent).at("create", &parent)?;
            files::remove(&to)?;
            match fs::read_link(&from).ok() {
                Some(target) => symlink(target, &to).at("create", &to)?,
                None => copy_with_time(&from, &to).at("copy", &from)?,
            }
        }
        Ok(fit)
    }

    /// Gives the copied paths of an index the entries that `commit` has for them: usually none.
    pub(crate) fn unstage_copies(&self, index: &Path, commit: &CommitId) -> Result<()> {
        self.unstage(index, commit, &self.tree.copied)
    }
}

/// Whether a path is a file, or a relative symlink that stays inside the checkout.
fn is_fit(checkout: &Path, path: &Path) -> bool {
    let path = checkout.join(path);
    match fs::read_link(&path) {
        Ok(target) => target.is_relative() && files::resolve(&path).starts_with(checkout),
        Err(_) => path.is_file(),
    }
}

/// Build output that looked newer than the tracked files would be taken for fresh.
fn copy_with_time(from: &Path, to: &Path) -> std::io::Result<()> {
    reflink_copy::reflink_or_copy(from, to)?;
    File::open(to)?.set_modified(from.metadata()?.modified()?)
}
