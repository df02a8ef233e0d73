//! Copying ignored files, such as `.env`, from the user's checkout into a worktree.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use inspan_core::CommitId;
use inspan_sys::{At, files};

use crate::{Result, Worktree};

impl Worktree {
    /// Copies the ignored files that match `patterns`. Returns the ignored files and directories
    /// that they are or lie in.
    pub fn copy_in(&self, patterns: &[String]) -> Result<Vec<String>> {
        if patterns.is_empty() || self.repo.path == self.repo.git_dir {
            return Ok(Vec::new());
        }
        let specs = patterns.iter().map(|pattern| pattern.trim_end_matches('/'));
        let specs = specs.flat_map(|it| [format!(":(glob){it}"), format!(":(glob){it}/**")]);
        // git follows no symlink on the way to these.
        let wanted =
            self.repo.git("ls-files -z --others --ignored --exclude-standard --").args(specs);
        let ignored = self.repo.git.ignored(&self.repo.path)?;
        let ignored: BTreeSet<&Path> = ignored.iter().map(AsRef::as_ref).collect();
        let tracked: BTreeSet<_> = self.git("ls-files -z").records()?.into_iter().collect();

        let mut copied = BTreeSet::new();
        for path in wanted.records()? {
            // A directory that the base has files in is not all the user's.
            let is_users = |top: &&Path| {
                let next = tracked.range(top.to_path_buf()..).next();
                ignored.contains(top) && !next.is_some_and(|file| file.starts_with(top))
            };
            if !tracked.contains(&path) && self.copy_one(&path)? {
                copied
                    .insert(path.ancestors().find(is_users).unwrap_or(&path).display().to_string());
            }
        }
        Ok(copied.into_iter().collect())
    }

    fn copy_one(&self, path: &Path) -> Result<bool> {
        let (from, to) = (self.repo.path.join(path), self.path().join(path));
        let mut parents = path.ancestors().skip(1).map(|parent| self.path().join(parent));
        if parents.any(|parent| parent.is_symlink() || parent.is_file()) {
            return Ok(false);
        }
        let link = fs::read_link(&from).ok();
        let fit = match &link {
            Some(target) => {
                target.is_relative() && files::resolve(&from).starts_with(&self.repo.path)
            }
            None => from.is_file(),
        };
        if fit {
            let parent = to.with_file_name("");
            fs::create_dir_all(&parent).at("create", &parent)?;
            files::remove(&to)?;
            match link {
                Some(target) => symlink(target, &to).at("create", &to)?,
                None => drop(reflink_copy::reflink_or_copy(&from, &to).at("copy", &from)?),
            }
        }
        Ok(fit)
    }

    /// Gives the copied paths of an index the entries that `commit` has for them: usually none.
    pub(crate) fn unstage_copies(&self, index: &Path, commit: &CommitId) -> Result<()> {
        if self.tree.copied.is_empty() {
            return Ok(());
        }
        let reset = self
            .git("--literal-pathspecs reset --quiet --pathspec-from-file=- --pathspec-file-nul");
        reset.arg(commit).index(index).paths(&self.tree.copied).run()
    }
}
