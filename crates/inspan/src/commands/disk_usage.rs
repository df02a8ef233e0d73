//! What takes the space in the home, for `doctor` and `clean`.

use std::cmp::Reverse;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use inspan_sys::{Home, files};
use itertools::Itertools;
use serde::Serialize;
use walkdir::WalkDir;

/// The unit of `st_blocks`.
const BLOCK_BYTES: u64 = 512;

#[derive(Serialize)]
pub(super) struct SpaceUsage {
    name: &'static str,
    bytes: u64,
    /// What makes it smaller.
    remedy: &'static str,
}

/// The parts of the home that take any space, the largest first.
pub(super) fn parts(home: &Home) -> Vec<SpaceUsage> {
    let database = home.database();
    let is_beside = |path: &PathBuf| {
        path.as_os_str().as_encoded_bytes().starts_with(database.as_os_str().as_encoded_bytes())
    };
    let (backups, store): (Vec<_>, Vec<_>) = files::children(&database.with_file_name(""))
        .filter(is_beside)
        .partition(|path| path.extension().is_some_and(|extension| extension == "bak"));
    let part = |name, paths: &[PathBuf], remedy| SpaceUsage {
        name,
        bytes: paths.iter().map(|path| size(path)).sum(),
        remedy,
    };
    let parts = [
        part(
            "workspaces",
            &[home.workspaces(), home.sandboxes(), home.setup_files(), home.previews()],
            "`inspan clean` removes those of finished tasks",
        ),
        part("check directories", &[home.checks()], "`inspan clean` removes the idle ones"),
        part("package caches", &[home.all_caches()], "delete `caches` while no task runs"),
        part(
            "setup snapshots",
            &[home.snapshots()],
            "kept for a week, or delete `snapshots` while no task runs",
        ),
        part("ignored files", &[home.ignored_files()], "they are removed within 30 days"),
        part("output and attachments", &[home.tasks()], "see `log_retention`"),
        part("the store", &store, "see `history_retention`"),
        part("backups of the store", &backups, "delete the `.bak` files that you do not need"),
    ];
    parts
        .into_iter()
        .filter(|part| part.bytes > 0)
        .sorted_by_key(|part| Reverse(part.bytes))
        .collect()
}

pub(super) fn summary(home: &Home, parts: &[SpaceUsage]) -> String {
    let total = ByteSize(parts.iter().map(|part| part.bytes).sum());
    format!("{total} in {}", home.dir().display())
}

/// A line for each part.
pub(super) fn lines(parts: &[SpaceUsage]) -> impl Iterator<Item = String> {
    let line = |SpaceUsage { name, bytes, remedy }: &SpaceUsage| {
        format!("{:>10}  {name}: {remedy}", ByteSize(*bytes).to_string())
    };
    parts.iter().map(line)
}

fn size(path: &Path) -> u64 {
    let entries = WalkDir::new(path).into_iter().flatten();
    entries
        .filter_map(|entry| entry.metadata().ok())
        .map(|found| found.blocks() * BLOCK_BYTES)
        .sum()
}
