//! Keeping a cleaned worktree's ignored files, which no ref holds, for `restore`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use inspan_core::UserError;
use inspan_git::{GitError, Worktree};
use inspan_sys::{IoContext, IoError, files};
use walkdir::WalkDir;

const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);
/// For each worktree. What is over this is kept in a store of its own, for a shorter time.
const KEPT_BYTES: u64 = 256 << 20;
const LARGE_KEPT_FOR: Duration = Duration::from_secs(3 * 86_400);
const LARGE_SUFFIX: &str = "-large";
/// A directory with one of these names, or with one of these files in it, can be made again.
const GENERATED_DIRS: [&str; 2] = ["__pycache__", "node_modules"];
const GENERATED_MARKERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];

/// What becomes of a worktree's ignored files. Paths are from its top.
#[derive(Default)]
pub(crate) struct IgnoredFilesPlan {
    /// Files, symlinks and whole repositories.
    kept: Vec<PathBuf>,
    /// The largest files, if the rest is over the limit.
    pub(crate) large: Vec<PathBuf>,
    /// What can be made or copied again.
    pub(crate) dropped: Vec<PathBuf>,
}

/// `checkout` is where files were copied in from. Fails if a repository would be lost.
pub(crate) fn select(worktree: &Worktree, checkout: &Path) -> Result<IgnoredFilesPlan, GitError> {
    let root = worktree.root();
    let mut selection = IgnoredFilesPlan::default();
    let mut files: Vec<(u64, PathBuf)> = Vec::new();
    let mut room = KEPT_BYTES;
    let mut generated: Option<PathBuf> = None;
    for ignored in worktree.ignored_paths()? {
        let top: PathBuf = root.join(&ignored).components().collect();
        // If a directory ignores its own contents, git lists those and not the directory.
        let mut parents = Path::new(&ignored).ancestors().skip(1);
        if let Some(dir) = parents.find(|dir| *dir != "" && is_generated(&root.join(dir)))
            && generated.as_deref() != Some(dir)
        {
            generated = Some(dir.to_owned());
            selection.dropped.push(dir.to_owned());
        }
        let mut entries = WalkDir::new(top).follow_root_links(false).into_iter();
        while let Some(entry) = entries.next() {
            let Ok(entry) = entry else { continue };
            let path = entry.path().strip_prefix(root).unwrap_or(entry.path()).to_owned();
            let is_repo = entry.file_type().is_dir() && entry.path().join(".git").exists();
            if !is_repo && generated.as_ref().is_some_and(|dir| path.starts_with(dir)) {
                continue;
            }
            if !entry.file_type().is_dir() {
                if worktree.is_copied(&path) && is_same(entry.path(), &checkout.join(&path)) {
                    selection.dropped.push(path);
                } else {
                    files.push((size(entry.path()), path));
                }
            } else if is_repo {
                entries.skip_current_dir();
                room =
                    room.checked_sub(size(entry.path())).ok_or_else(|| too_large(entry.path()))?;
                selection.kept.push(path);
            } else if is_generated(entry.path()) {
                // It is searched all the same, for repositories.
                generated = Some(path.clone());
                selection.dropped.push(path);
            }
        }
    }
    files.sort();
    for (size, path) in files {
        match room.checked_sub(size) {
            Some(left) => {
                room = left;
                selection.kept.push(path);
            }
            None => selection.large.push(path),
        }
    }
    Ok(selection)
}

/// Replaces what is in `store`.
pub(crate) fn keep(worktree: &Worktree, checkout: &Path, store: &Path) -> Result<(), UserError> {
    let selection = select(worktree, checkout)?;
    for (store, paths) in stores(store).iter().zip([selection.kept, selection.large]) {
        files::remove(store)?;
        for path in paths {
            link_tree(&worktree.root().join(&path), &store.join(&path))?;
        }
    }
    Ok(())
}

pub(crate) fn restore(store: &Path, worktree: &Worktree) -> Result<(), IoError> {
    let mut kept = stores(store).into_iter().filter(|store| store.is_dir());
    kept.try_for_each(|store| link_tree(&store, worktree.root()))
}

/// When a store expires.
pub(crate) fn kept_for(store: &Path) -> Duration {
    if store.to_string_lossy().ends_with(LARGE_SUFFIX) { LARGE_KEPT_FOR } else { KEPT_FOR }
}

fn stores(store: &Path) -> [PathBuf; 2] {
    [store.to_owned(), files::with_suffix(store, LARGE_SUFFIX)]
}

/// A hard link takes no room and no time. Sockets and the like are left out.
fn link_tree(from: &Path, to: &Path) -> Result<(), IoError> {
    files::private_dir(&to.with_file_name(""))?;
    for entry in WalkDir::new(from).follow_root_links(false) {
        let entry = entry.at("read", from)?;
        let source = entry.path();
        let below = source.strip_prefix(from).unwrap_or(source);
        let target: PathBuf = to.join(below).components().collect();
        let kind = entry.file_type();
        if !kind.is_dir() || target.is_symlink() {
            files::remove(&target)?;
        }
        let linked = if kind.is_dir() {
            fs::create_dir_all(&target)
        } else if kind.is_symlink() {
            fs::read_link(source).and_then(|link| symlink(link, &target))
        } else if kind.is_file() {
            let copy = |_| reflink_copy::reflink_or_copy(source, &target).map(drop);
            fs::hard_link(source, &target).or_else(copy)
        } else {
            Ok(())
        };
        linked.at("keep", source)?;
    }
    Ok(())
}

fn is_generated(dir: &Path) -> bool {
    GENERATED_DIRS.iter().any(|name| dir.ends_with(name))
        || GENERATED_MARKERS.iter().any(|name| dir.join(name).is_file())
}

fn is_same(file: &Path, other: &Path) -> bool {
    let is_file = |path: &Path| path.symlink_metadata().is_ok_and(|found| found.is_file());
    is_file(file)
        && is_file(other)
        && size(file) == size(other)
        && size(file) <= KEPT_BYTES
        && fs::read(file).is_ok_and(|own| fs::read(other).is_ok_and(|other| own == other))
}

fn size(path: &Path) -> u64 {
    let entries = WalkDir::new(path).follow_root_links(false).into_iter().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).map(|found| found.len()).sum()
}

fn too_large(repo: &Path) -> GitError {
    GitError::Unusable(format!(
        "{} is a repository of its own, and too large to keep\nMove or delete it, then clean again.",
        repo.display()
    ))
}
