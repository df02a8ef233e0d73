//! Finding a worktree's entry in the git directory.

use std::fs;
use std::path::{Path, PathBuf};

use inspan_core::{RandomId, sandbox};
use inspan_sys::files;

/// Where the entry of a task's worktree is, or will be.
pub(crate) fn entry_of(git_dir: &Path, worktree: &Path, token: &RandomId) -> PathBuf {
    let entries = git_dir.join("worktrees");
    let own = entries.join(format!("inspan-{token}"));
    if own.exists() {
        return own;
    }
    // An adopted worktree has its entry under another name.
    let link = worktree.join(".git");
    let leads_here = |entry: &PathBuf| points_at(&entry.join("gitdir"), "", &link);
    files::children(&entries).find(leads_here).unwrap_or(own)
}

/// The entry of one of a sandbox's worktrees.
pub(crate) fn entry_in_sandbox(repo: &sandbox::SandboxWorktree) -> PathBuf {
    repo.entry.clone().unwrap_or_else(|| entry_of(&repo.git_dir, &repo.worktree, &repo.token))
}

/// Whether inspan made this entry.
pub(crate) fn is_inspans(entry: &Path) -> bool {
    entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"inspan-"))
}

pub(crate) fn points_at(file: &Path, prefix: &str, target: &Path) -> bool {
    let text = fs::read_to_string(file).unwrap_or_default();
    let written = text.strip_prefix(prefix).map(|path| path.trim_end_matches('\n'));
    // Newer gits may write it relative to the file.
    written.is_some_and(|path| {
        Path::new(path) == target || files::resolve(&file.with_file_name("").join(path)) == target
    })
}
