//! A worktree's `.git` file, in a sandbox that cannot mount another file over it.
//!
//! git obeys the config of the repository that `.git` names, and commands can write the private
//! repository's. So a git outside, such as that of the user's shell prompt, must never be led there,
//! or to a repository that a command has made. While such a sandbox runs, `.git` is a symlink to a
//! file that commands cannot write, and the sandbox keeps them from replacing the symlink.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, symlink};
use std::path::{Path, PathBuf};

use inspan_core::sandbox::SandboxSpec;
use inspan_sys::{IoContext, files};

use crate::Result;
use crate::find_worktree_entry::linked_git_dir;

#[derive(Clone, Debug)]
pub struct DotGitSymlink {
    /// Of `.git`.
    pub path: PathBuf,
    /// The file that the symlink leads to. Each sandbox that needs it holds a shared lock on it.
    pub target: PathBuf,
    /// The real git directory.
    pub real: PathBuf,
    /// A directory outside the worktree, and on its file system.
    pub(super) staging_dir: PathBuf,
}

impl DotGitSymlink {
    /// Of the target. Few buffers have this size. It is a multiple of the usual ones, so a buffered
    /// reader asks for all of it at once, and is below gitoxide's limit of 64 KiB.
    pub const SIZE: usize = 56 << 10;

    /// The directory that has the targets.
    pub fn targets_dir(spec: &SandboxSpec) -> PathBuf {
        spec.state.join("dot-git")
    }

    /// What a `.git` file for `git_dir` holds.
    pub fn text(git_dir: &Path) -> Vec<u8> {
        [b"gitdir: ", git_dir.as_os_str().as_bytes(), b"\n"].concat()
    }

    /// The same, with as many line ends as make it [`Self::SIZE`] bytes. git ignores those.
    pub fn padded_text(git_dir: &Path) -> Vec<u8> {
        let mut text = Self::text(git_dir);
        text.resize(Self::SIZE, b'\n');
        text
    }

    /// Makes `.git` a symlink that names `git_dir`, for as long as the returned lock is held.
    pub fn protect(&self, git_dir: &Path) -> Result<File> {
        files::private_dir(&self.target.with_file_name(""))?;
        let lock_and_write = || {
            let file =
                File::options().create(true).truncate(false).write(true).open(&self.target)?;
            file.lock_shared()?;
            file.write_all_at(&Self::padded_text(git_dir), 0)?;
            io::Result::Ok(file)
        };
        let lock = lock_and_write().at("write", &self.target)?;
        if !self.is_protected() {
            self.replace(|staged| symlink(&self.target, staged))?;
        }
        Ok(lock)
    }

    /// Makes it an ordinary file again, unless a sandbox still needs the symlink.
    pub fn restore(&self) -> Result<()> {
        let Ok(lock) = File::open(&self.target) else { return Ok(()) };
        if lock.try_lock().is_ok() && self.is_protected() {
            self.replace(|staged| fs::write(staged, Self::text(&self.real)))?;
        }
        Ok(())
    }

    /// Whether `.git` names the real git directory, or is protected.
    pub(super) fn is_intact(&self) -> bool {
        let is_file = self.path.symlink_metadata().is_ok_and(|found| found.is_file());
        self.is_protected()
            || is_file && linked_git_dir(&self.path) == Some(files::resolve(&self.real))
    }

    fn is_protected(&self) -> bool {
        fs::read_link(&self.path).is_ok_and(|target| target == self.target)
    }

    /// In one step, as other gits may be running. A directory there is left for a person.
    fn replace(&self, make: impl FnMut(&Path) -> io::Result<()>) -> Result<()> {
        let worktree = self.path.with_file_name("");
        let is_in_place = worktree.canonicalize().is_ok_and(|path| path == worktree);
        if !is_in_place || self.path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            return Ok(());
        }
        let staged = tempfile::Builder::new().make_in(&self.staging_dir, make);
        let staged = staged.at("write in", &self.staging_dir)?;
        Ok(staged.persist(&self.path).map_err(io::Error::from).at("write", &self.path)?)
    }
}
