//! Finding the ignored files that an agent has written in its own worktree, which no check gets.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use inspan_sys::files;

/// Tools write these whenever they run, and make them again if they are missing.
const CACHES: &str = "__pycache__ .cache .coverage .eslintcache .hypothesis .modules.yaml \
    .mypy_cache .nyc_output .package-lock.json .pytest_cache .ruff_cache .tap .vite .vite-temp \
    .yarn-integrity coverage";
/// If more files than this have changed in one ignored directory, only the directory is named.
const FILES_NAMED: usize = 5;

/// The files at or below `top` that were written since a time, and the directories that lost one.
pub fn written_since(root: &Path, top: &Path, since: SystemTime) -> Vec<PathBuf> {
    let mut written = Vec::new();
    visit(root, top.components().collect(), since, &mut written);
    written
}

/// Returns whether the path itself has changed.
fn visit(root: &Path, path: PathBuf, since: SystemTime, written: &mut Vec<PathBuf>) -> bool {
    let absolute = root.join(&path);
    let Ok(found) = fs::symlink_metadata(&absolute) else { return false };
    let has_changed = files::changed_at(&found) >= since;
    if is_cache(&absolute, &path, found.is_dir()) {
        return has_changed;
    }
    let mut has_changed_child = false;
    for child in found.is_dir().then(|| files::children(&absolute)).into_iter().flatten() {
        let child = path.join(child.file_name().unwrap_or_default());
        has_changed_child |= visit(root, child, since, written);
    }
    if has_changed && !has_changed_child {
        written.push(path);
    }
    has_changed
}

fn is_cache(absolute: &Path, path: &Path, is_dir: bool) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    // A package may have one of these names, or be tagged as a cache as a virtual environment is.
    let is_package = name == "coverage" && path.iter().count() > 1;
    let is_tagged = || {
        path.iter().count() <= 3
            && absolute.join("CACHEDIR.TAG").exists()
            && !absolute.join("pyvenv.cfg").exists()
    };
    !is_package && CACHES.split_whitespace().any(|cache| name == cache) || is_dir && is_tagged()
}

/// What was written in each of these ignored paths, for a sentence.
pub fn describe_changes(root: &Path, tops: &[PathBuf], since: SystemTime) -> Vec<String> {
    let mut described = Vec::new();
    for top in tops {
        let written = written_since(root, top, since);
        if written.len() > FILES_NAMED {
            described.push(format!("{} ({} files)", top.display(), written.len()));
        } else {
            described.extend(written.iter().map(|path| path.display().to_string()));
        }
    }
    described
}
