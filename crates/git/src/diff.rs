//! How two trees differ.

use std::path::PathBuf;

use inspan_core::CommitId;

use crate::command::records;
use crate::{Repo, Result};

/// One path that differs.
pub(crate) struct Change {
    pub(crate) path: PathBuf,
    pub(crate) is_added: bool,
    pub(crate) is_deleted: bool,
    /// The commit that it now links to, if it is a submodule.
    pub(crate) link: Option<CommitId>,
}

/// A difference as people read it.
#[derive(Debug, Default)]
pub struct Changes {
    pub patch: String,
    pub truncated: bool,
    /// Each path with its lines added and removed, if it is text.
    pub files: Vec<(String, Option<(u64, u64)>)>,
}

impl Changes {
    /// One for each file.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.files.iter().map(|(path, lines)| match lines {
            Some((added, removed)) => format!("{path}: +{added} -{removed}"),
            None => format!("{path}: binary"),
        })
    }
}

impl Repo {
    pub(crate) fn changes(&self, from: &CommitId, to: &CommitId) -> Result<Vec<Change>> {
        let listed = self.git("diff-tree -r -z --no-renames --ignore-submodules=none");
        let change = |[about, path]: &[PathBuf; 2]| {
            let [_, mode, _, id, kind] = about.to_str()?.split(' ').collect::<Vec<_>>()[..] else {
                return None;
            };
            let link = (mode == "160000").then(|| CommitId(id.to_owned()));
            Some(Change {
                path: path.clone(),
                is_added: kind == "A",
                is_deleted: kind == "D",
                link,
            })
        };
        Ok(listed.args([from, to]).records()?.as_chunks().0.iter().filter_map(change).collect())
    }

    /// `prefix` goes before each path. It runs in the user's checkout and with no external driver,
    /// so that nothing an agent wrote decides what is shown.
    pub fn diff(&self, from: &str, to: &str, prefix: &str, limit: u64) -> Result<Changes> {
        let diff = |words| self.git(words).args(["--ignore-submodules=none", from, to]);
        let prefixes = [format!("--src-prefix=a/{prefix}"), format!("--dst-prefix=b/{prefix}")];
        let patch =
            diff("diff-tree -r --patch --find-renames").args(prefixes).bytes_up_to(limit)?;
        let truncated = patch.len() as u64 == limit;
        let file = |record: &[u8]| {
            let record = String::from_utf8_lossy(record);
            let [added, removed, path] = record.splitn(3, '\t').collect::<Vec<_>>()[..] else {
                return None;
            };
            Some((format!("{prefix}{path}"), added.parse().ok().zip(removed.parse().ok())))
        };
        let files = records(&diff("diff-tree -r -z --numstat").bytes()?).filter_map(file).collect();
        Ok(Changes { patch: String::from_utf8_lossy(&patch).into_owned(), truncated, files })
    }
}
