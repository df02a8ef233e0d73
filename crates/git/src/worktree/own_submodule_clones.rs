//! A worktree's own clones of its submodules, which are in its entry in the git directory.
//!
//! Each clone's `core.worktree` says where it is checked out. No sandbox can write that setting, so it
//! tells inspan's own checkouts from repositories that an agent has made.

use std::path::{Path, PathBuf};

use inspan_sys::files;

use crate::Result;
use crate::command::{Command, Git};

pub(super) struct SubmoduleClone {
    pub(super) git_dir: PathBuf,
    pub(super) worktree: PathBuf,
}

impl SubmoduleClone {
    /// Those in `entry`, at any depth, whose place is inside `top`. Some may have been removed from it.
    pub(super) fn all(git: &Git, entry: &Path, top: &Path) -> Result<Vec<Self>> {
        let mut clones = Vec::new();
        for git_dir in git_dirs(&entry.join("modules")) {
            let Some(path) = config(git, &git_dir).arg("core.worktree").maybe()? else { continue };
            let worktree = files::resolve(&git_dir.join(path));
            if worktree.starts_with(top) {
                clones.push(Self { git_dir, worktree });
            }
        }
        Ok(clones)
    }

    /// As `git submodule deinit` does. `git submodule update` sets its place again.
    pub(super) fn forget_worktree(&self, git: &Git) -> Result<()> {
        config(git, &self.git_dir).args(["--unset", "core.worktree"]).run()
    }
}

/// Run in the clone, git would fail if its checkout has been removed.
fn config(git: &Git, git_dir: &Path) -> Command {
    git.at(Path::new("/"), "config --file").arg(git_dir.join("config"))
}

/// The clones in a `modules` directory, at any depth. A submodule's name may have slashes.
pub(super) fn git_dirs(dir: &Path) -> Vec<PathBuf> {
    let below = |child: PathBuf| {
        if !child.join("HEAD").is_file() {
            return git_dirs(&child);
        }
        let nested = git_dirs(&child.join("modules"));
        [child].into_iter().chain(nested).collect()
    };
    files::children(dir).flat_map(below).collect()
}
