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
    // A worktree that was imported, or was a spare, has its entry under another name.
    let link = worktree.join(".git");
    let leads_here = |entry: &PathBuf| points_at(&entry.join("gitdir"), "", &link);
    files::children(&entries).find(leads_here).unwrap_or(own)
}

/// The entry of one of a sandbox's worktrees.
pub(crate) fn entry_in_sandbox(repo: &sandbox::SandboxWorktree) -> PathBuf {
    repo.entry.clone().unwrap_or_else(|| entry_of(&repo.git_dir, &repo.worktree, &repo.token))
}

/// Whether inspan made this entry. git names the user's own after their directories.
pub(crate) fn is_inspans(entry: &Path) -> bool {
    let token = entry.file_name().and_then(|name| name.to_str()?.strip_prefix("inspan-"));
    token.is_some_and(|token| token.len() == 16 && token.bytes().all(|b| b.is_ascii_hexdigit()))
}

/// The git directory that a `.git` file names, with symlinks resolved.
pub(crate) fn linked_git_dir(link: &Path) -> Option<PathBuf> {
    written_path(link, "gitdir: ").map(|path| files::resolve(&path))
}

pub(crate) fn points_at(file: &Path, prefix: &str, target: &Path) -> bool {
    written_path(file, prefix).is_some_and(|path| path == target || files::resolve(&path) == target)
}

/// The path that follows `prefix` in a file. Newer gits may write it relative to the file.
fn written_path(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = fs::read_to_string(file).ok()?;
    Some(file.with_file_name("").join(text.strip_prefix(prefix)?.trim_end_matches(['\r', '\n'])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_worktree_may_have_a_name_that_starts_as_inspans_do() {
        let entry = |name: &str| Path::new("/repo/.git/worktrees").join(name);
        assert!(is_inspans(&entry(&format!("inspan-{}", inspan_sys::random_token()))));
        assert!(!is_inspans(&entry("inspan-feature")));
    }
}
