//! Copying installed files from one workspace's path to another's.
//!
//! `fs::copy` shares the blocks where the file system can. Hard links would let one task's writes
//! reach another's files.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::SystemTime;

use inspan_sys::{IoContext, IoError, files};
use memchr::memmem;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

/// A file with a NUL this near its start is binary.
const SNIFFED_BYTES: u64 = 4 << 10;
const MAX_TEXT_BYTES: u64 = 64 << 20;
const MAX_THREADS: usize = 8;

/// What is known of a snapshot's files.
#[derive(Serialize, Deserialize)]
pub(crate) struct SnapshotFileSummary {
    pub(crate) bytes: u64,
    /// The size of each topmost path. A power cut can leave files short, as they are not flushed.
    sizes: Vec<(PathBuf, u64)>,
    /// The text files that name the workspace.
    pub(crate) to_rewrite: BTreeSet<PathBuf>,
}

/// Each path is relative to the root that was walked, and comes after its directory.
#[derive(Clone)]
pub(crate) struct DirectoryContents {
    pub(crate) tops: Vec<PathBuf>,
    pub(crate) entries: Vec<(PathBuf, Metadata)>,
}

/// How files are changed on their way into a worktree.
pub(crate) struct CopyOptions {
    pub(crate) rewrite: PathRewrite,
    pub(crate) to_rewrite: BTreeSet<PathBuf>,
    /// No copy gets a later modification time than this.
    pub(crate) newest: Option<SystemTime>,
}

impl CopyOptions {
    pub(crate) fn modified(&self, original: &Metadata) -> io::Result<SystemTime> {
        let time = original.modified()?;
        Ok(self.newest.map_or(time, |newest| time.min(newest)))
    }
}

/// Workspaces lie side by side, so only the last part of a path changes. That also holds where
/// the rest of it is quoted, escaped or relative.
pub(crate) struct PathRewrite {
    old: Vec<u8>,
    new: Vec<u8>,
}

impl PathRewrite {
    pub(crate) fn new(old: &Path, new: &Path) -> Self {
        let ending = |dir: &Path| {
            let name = |dir: &Path| dir.file_name().unwrap_or_default().display().to_string();
            format!("/{}/{}/", dir.parent().map(name).unwrap_or_default(), name(dir)).into_bytes()
        };
        Self { old: ending(old), new: ending(new) }
    }

    /// Finds mentions of `workspace`, and changes nothing.
    pub(crate) fn identity(workspace: &Path) -> Self {
        Self::new(workspace, workspace)
    }

    fn apply(&self, bytes: &[u8]) -> Vec<u8> {
        let mut changed = Vec::with_capacity(bytes.len());
        let mut copied = 0;
        for start in memmem::find_iter(bytes, &self.old) {
            changed.extend_from_slice(&bytes[copied..start]);
            changed.extend_from_slice(&self.new);
            copied = start + self.old.len();
        }
        changed.extend_from_slice(&bytes[copied..]);
        changed
    }

    fn applies_to(&self, path: &Path) -> io::Result<bool> {
        let mut file = File::open(path)?;
        let mut bytes = Vec::new();
        file.by_ref().take(SNIFFED_BYTES).read_to_end(&mut bytes)?;
        if bytes.contains(&0) {
            return Ok(false);
        }
        file.take(MAX_TEXT_BYTES).read_to_end(&mut bytes)?;
        Ok(memmem::find(&bytes, &self.old).is_some() && !bytes.contains(&0))
    }
}

impl DirectoryContents {
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes_under(Path::new(""))
    }

    fn bytes_under(&self, top: &Path) -> u64 {
        let files =
            self.entries.iter().filter(|(path, found)| found.is_file() && path.starts_with(top));
        files.map(|(_, found)| found.len()).sum()
    }

    /// Makes the directories and symlinks under `to`, and calls `copy` for each file, on every core.
    /// Returns the files for which `copy` returned true.
    fn copy(
        &self,
        from: &Path,
        to: &Path,
        rewrite: &PathRewrite,
        copy: impl Fn(&Path, &Metadata) -> io::Result<bool> + Sync,
    ) -> Result<BTreeSet<PathBuf>, IoError> {
        for parent in self.tops.iter().filter_map(|top| top.parent()) {
            fs::create_dir_all(to.join(parent)).at("write in", to)?;
        }
        let mut files = Vec::new();
        for (path, found) in &self.entries {
            if found.is_dir() {
                fs::create_dir(to.join(path)).at("create", to.join(path))?;
            } else if found.is_symlink() {
                let target = fs::read_link(from.join(path)).at("read", from.join(path))?;
                let target = rewrite.apply(target.as_os_str().as_encoded_bytes());
                symlink(OsString::from_vec(target), to.join(path)).at("create", to.join(path))?;
            } else if found.is_file() {
                files.push((path, found));
            }
        }
        // Threads that write in one directory wait for each other, so each takes a batch of neighbours.
        let batches: Vec<_> = files.chunks(64).collect();
        let next = AtomicUsize::new(0);
        let work = || {
            let mut chosen = Vec::new();
            while let Some(batch) = batches.get(next.fetch_add(1, Ordering::Relaxed)) {
                for (path, found) in *batch {
                    if copy(path, found).at("copy", from.join(path))? {
                        chosen.push((*path).clone());
                    }
                }
            }
            Ok(chosen)
        };
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let results: Result<Vec<Vec<PathBuf>>, IoError> = thread::scope(|scope| {
            let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
            let joined = workers.into_iter().map(|worker| worker.join());
            joined
                .map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        Ok(results?.into_iter().flatten().collect())
    }
}

/// What is of no use at another path: rustc's incremental state, and the bytecode of tracked files.
pub(crate) fn is_left_out(path: &Path) -> bool {
    let is_incremental =
        path.starts_with("target") && path.ends_with("incremental") && path.iter().count() <= 4;
    is_incremental || path.ends_with("__pycache__") && !super::is_installed(path)
}

/// Follows no symlink.
pub(crate) fn walk(root: &Path, tops: &[PathBuf]) -> Result<DirectoryContents, IoError> {
    let relative = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
    let mut entries = Vec::new();
    for top in tops.iter().map(|top| root.join(top)) {
        let walker = WalkDir::new(&top).follow_root_links(false).into_iter();
        for entry in walker.filter_entry(|entry| !is_left_out(&relative(entry.path()))) {
            let entry = entry.at("read", &top)?;
            entries.push((relative(entry.path()), entry.metadata().at("read", entry.path())?));
        }
    }
    Ok(DirectoryContents { tops: tops.to_vec(), entries })
}

/// Copies a worktree's files into a snapshot. Modification times are capped at `newest`.
pub(crate) fn save(
    from: &Path,
    to: &Path,
    contents: &DirectoryContents,
    rewrite: &PathRewrite,
    newest: SystemTime,
) -> Result<SnapshotFileSummary, IoError> {
    let to_rewrite = contents.copy(from, to, rewrite, |path, found| {
        fs::copy(from.join(path), to.join(path))?;
        File::open(to.join(path))?.set_modified(found.modified()?.min(newest))?;
        rewrite.applies_to(&to.join(path))
    })?;
    let sizes = contents.tops.iter().map(|top| (top.clone(), contents.bytes_under(top))).collect();
    Ok(SnapshotFileSummary { bytes: contents.bytes(), sizes, to_rewrite })
}

/// Lists some of a snapshot's topmost paths, unless they are damaged or of no use any more.
pub(crate) fn check(
    from: &Path,
    tops: &[PathBuf],
    listing: &SnapshotFileSummary,
) -> Result<DirectoryContents, IoError> {
    let contents = walk(from, tops)?;
    let mut sizes = listing.sizes.iter().filter(|(top, _)| tops.contains(top));
    if sizes.any(|(top, bytes)| contents.bytes_under(top) != *bytes) {
        return Err(io::Error::other("some of its files are damaged")).at("copy", from);
    }
    let mut interpreters = tops.iter().map(|top| from.join(top).join("bin/python"));
    match interpreters.find(|link| link.is_symlink() && !link.exists()) {
        Some(link) => Err(io::Error::other("its Python has been removed")).at("use", link),
        None => Ok(contents),
    }
}

/// Copies files into a worktree that has none of them.
pub(crate) fn place(
    from: &Path,
    to: &Path,
    contents: &DirectoryContents,
    options: &CopyOptions,
) -> Result<(), IoError> {
    contents.copy(from, to, &options.rewrite, |path, found| {
        let source = from.join(path);
        let copy = to.join(path);
        if options.to_rewrite.contains(path) {
            fs::write(&copy, options.rewrite.apply(&fs::read(source)?))?;
            fs::set_permissions(&copy, found.permissions())?;
        } else {
            fs::copy(source, &copy)?;
        }
        File::open(copy)?.set_modified(options.modified(found)?).map(|()| false)
    })?;
    let rewritten = options.to_rewrite.iter().map(|path| to.join(path));
    rewritten
        .filter(|path| files::resolve(path) == *path)
        .try_for_each(|path| remove_bytecode(&path))
}

/// Python trusts bytecode whose source has the same time and size, and would import from the old path.
fn remove_bytecode(source: &Path) -> Result<(), IoError> {
    let name = source.file_name().unwrap_or_default().to_string_lossy();
    let Some(stem) = name.strip_suffix(".py").map(|stem| format!("{stem}.")) else { return Ok(()) };
    let is_bytecode =
        |path: &PathBuf| path.file_name().unwrap_or_default().to_string_lossy().starts_with(&stem);
    let cached = files::children(&source.with_file_name("__pycache__"));
    cached.filter(is_bytecode).try_for_each(|path| files::remove(&path))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;
    use std::time::Duration;

    use super::*;

    struct SavedFiles {
        dir: tempfile::TempDir,
        listing: SnapshotFileSummary,
        written: SystemTime,
    }

    fn saved() -> SavedFiles {
        let dir = tempfile::tempdir().unwrap();
        let old = dir.path().join("workspaces/1-a/repo");
        let written = SystemTime::now() - Duration::from_secs(60);
        fs::create_dir_all(old.join(".venv/__pycache__")).unwrap();
        let path = old.display();
        let files = [
            ("finder.py", format!("'{path}/src'")),
            ("binary", format!("\0{path}/src")),
            ("__pycache__/finder.cpython-311.pyc", "\0".to_owned()),
            ("__pycache__/other.cpython-311.pyc", "\0".to_owned()),
        ];
        for (name, text) in files {
            fs::write(old.join(".venv").join(name), text).unwrap();
            File::open(old.join(".venv").join(name)).unwrap().set_modified(written).unwrap();
        }
        symlink(old.join("src"), old.join(".venv/link")).unwrap();
        let contents = walk(&old, &[".venv".into()]).unwrap();
        let here = old.parent().unwrap();
        let stored = dir.path().join("snapshot");
        let listing =
            save(&old, &stored, &contents, &PathRewrite::identity(here), SystemTime::now())
                .unwrap();
        SavedFiles { dir, listing, written }
    }

    fn restored(SavedFiles { dir, listing, .. }: &SavedFiles) -> Result<PathBuf, IoError> {
        let [old, new] = ["1-a", "2-b"].map(|name| dir.path().join("workspaces").join(name));
        let stored = dir.path().join("snapshot");
        let worktree = new.join("repo");
        let options = CopyOptions {
            rewrite: PathRewrite::new(&old, &new),
            to_rewrite: listing.to_rewrite.clone(),
            newest: None,
        };
        place(&stored, &worktree, &check(&stored, &[".venv".into()], listing)?, &options)?;
        Ok(worktree)
    }

    #[test]
    fn a_copy_names_its_own_workspace_and_shares_no_file() {
        let saved = saved();
        let new = restored(&saved).unwrap();
        let venv = new.join(".venv");
        let finder = fs::read_to_string(venv.join("finder.py")).unwrap();
        assert_eq!(finder, format!("'{}/src'", new.display()));
        assert_eq!(fs::read_link(venv.join("link")).unwrap(), new.join("src"));
        assert!(fs::read_to_string(venv.join("binary")).unwrap().contains("1-a"));
        assert!(!venv.join("__pycache__/finder.cpython-311.pyc").exists());
        for name in ["finder.py", "binary", "__pycache__/other.cpython-311.pyc"] {
            let found = venv.join(name).metadata().unwrap();
            assert_eq!((found.nlink(), found.modified().unwrap()), (1, saved.written));
        }
    }

    #[test]
    fn a_snapshot_with_a_short_file_is_refused() {
        let saved = saved();
        fs::write(saved.dir.path().join("snapshot/.venv/binary"), "").unwrap();
        assert!(restored(&saved).unwrap_err().to_string().contains("damaged"));
    }
}
