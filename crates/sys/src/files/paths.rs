//! Normalising paths, and finding programs.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

/// `path`, with a leading `~` standing for `home`.
pub fn under_home(path: &Path, home: Option<&Path>) -> PathBuf {
    let rest = path.strip_prefix("~").ok().zip(home);
    rest.map_or_else(|| path.to_owned(), |(rest, home)| home.join(rest))
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// What a directory holds; nothing if it cannot be read.
pub fn children(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The canonical form of a path, which need not exist: absolute, and free of symlinks and `..`.
pub fn resolve(path: &Path) -> PathBuf {
    const MAX_LINKS: usize = 40;
    if let Ok(existing) = fs::canonicalize(path) {
        return existing;
    }
    let mut resolved = PathBuf::new();
    let mut links = 0;
    let mut rest = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    loop {
        let mut parts = rest.components();
        match parts.next() {
            None => return resolved,
            Some(Component::CurDir) => {}
            Some(Component::ParentDir) => _ = resolved.pop(),
            Some(part) => resolved.push(part),
        }
        rest = parts.as_path().to_owned();
        match fs::read_link(&resolved) {
            // Even a dangling link is followed, to where its file will be.
            Ok(target) if links < MAX_LINKS => {
                links += 1;
                resolved.pop();
                rest = target.join(rest);
            }
            // Where case does not matter, this gives the name's own.
            _ if cfg!(target_os = "macos") => {
                resolved = fs::canonicalize(&resolved).unwrap_or(resolved);
            }
            _ => {}
        }
    }
}

/// Finds a program as `execvp` with this `PATH` would.
///
/// The `which` crate expands `~` in `PATH`, which `execvp` does not, so it would report a program
/// that then fails to start.
pub fn find_program(name: &str, path: Option<&OsStr>) -> Option<PathBuf> {
    let runnable = |file: &PathBuf| {
        file.metadata()
            .is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
    };
    if name.contains('/') {
        return Some(PathBuf::from(name)).filter(runnable);
    }
    std::env::split_paths(path?).map(|directory| directory.join(name)).find(runnable)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_path_has_a_canonical_form_even_before_it_exists() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        fs::create_dir(root.join("real")).unwrap();
        symlink("real", root.join("link")).unwrap();
        symlink("real/later", root.join("dangling")).unwrap();
        assert_eq!(resolve(&root.join("link/./a/../b/")), root.join("real/b"));
        assert_eq!(resolve(&root.join("dangling")), root.join("real/later"));
        symlink("link/later", root.join("through")).unwrap();
        symlink("../later", root.join("real/up")).unwrap();
        symlink("loop", root.join("loop")).unwrap();
        assert_eq!(resolve(&root.join("through")), root.join("real/later"));
        assert_eq!(resolve(&root.join("real/up")), root.join("later"));
        assert_eq!(resolve(&root.join("loop")), root.join("loop"));
    }
}
