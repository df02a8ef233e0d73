//! Reading many files of one commit at once.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{BufRead, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use inspan_core::CommitId;

use crate::Result;
use crate::command::records;
use crate::repo::Repo;

const LINK_MODE: &str = "120000";
const EXECUTABLE_MODE: &str = "100755";
/// Links that lead to links, this many times over, are taken to be a loop.
const LINK_DEPTH: usize = 4;

pub struct CommittedFile {
    pub path: String,
    pub bytes: Vec<u8>,
    pub is_executable: bool,
}

/// What a path of a commit leads to.
pub enum PathTarget {
    File(Vec<u8>),
    /// A symlink leads out of the repository. A relative path starts at its top.
    Outside(PathBuf),
    Nothing,
}

/// The mode and the blob of each file, by its path.
type TreeListing<'a> = BTreeMap<&'a str, (&'a str, &'a str)>;

impl Repo {
    /// The files whose paths are wanted. A wanted symlink stands for the file or directory that it
    /// names, if that is in the commit.
    pub fn files_at(
        &self,
        commit: &CommitId,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<CommittedFile>> {
        let listed = self.git("ls-tree -r -z --full-tree").arg(commit).bytes()?;
        let listing: TreeListing = records(&listed).filter_map(entry).collect();
        // The path under which each is wanted, and the path at which it is.
        let mut pending: Vec<(String, &str)> = listing
            .keys()
            .filter(|path| is_wanted(path))
            .map(|path| ((*path).to_owned(), *path))
            .collect();
        let mut files = Vec::new();
        for _ in 0..=LINK_DEPTH {
            let blobs = self.blobs(pending.iter().map(|(_, source)| listing[source].1))?;
            for ((path, source), bytes) in std::mem::take(&mut pending).into_iter().zip(blobs) {
                let mode = listing[source].0;
                if mode != LINK_MODE {
                    let is_executable = mode == EXECUTABLE_MODE;
                    files.push(CommittedFile { path, bytes, is_executable });
                } else if let Some(target) = link_target(source, &String::from_utf8_lossy(&bytes)) {
                    let linked = listing.keys().filter_map(|source| {
                        let rest = source.strip_prefix(&target)?;
                        (rest.is_empty() || rest.starts_with('/'))
                            .then(|| (format!("{path}{rest}"), *source))
                    });
                    pending.extend(linked.filter(|(path, _)| is_wanted(path)));
                }
            }
        }
        Ok(files)
    }

    /// Up to about `limit` bytes of a file, through any symlinks on the way to it.
    pub fn follow(&self, commit: &CommitId, path: &str, limit: u64) -> Result<PathTarget> {
        const HEADER_BYTES: u64 = 32;
        let read = self.git("cat-file --follow-symlinks --batch=%(objecttype)");
        let output = read.input(format!("{commit}:{path}\n")).bytes_up_to(limit + HEADER_BYTES)?;
        let output = output.strip_suffix(b"\n").unwrap_or(&output);
        let mut parts = output.splitn(2, |byte| *byte == b'\n');
        Ok(match (parts.next(), parts.next()) {
            (Some(b"blob"), Some(bytes)) => PathTarget::File(bytes.to_vec()),
            (Some(header), Some(target)) if header.starts_with(b"symlink ") => {
                PathTarget::Outside(OsStr::from_bytes(target).into())
            }
            _ => PathTarget::Nothing,
        })
    }

    /// In the order of their ids.
    pub(crate) fn blobs<'a>(&self, ids: impl Iterator<Item = &'a str>) -> Result<Vec<Vec<u8>>> {
        let input: String = ids.flat_map(|id| [id, "\n"]).collect();
        if input.is_empty() {
            return Ok(Vec::new());
        }
        let output = self.git("cat-file --batch=%(objectsize)").input(input).bytes()?;
        let mut rest = output.as_slice();
        let next = || {
            let mut header = String::new();
            rest.read_line(&mut header).ok().filter(|length| *length > 0)?;
            // One that is missing has a line that says so, and nothing after it.
            let Ok(size) = header.trim().parse::<usize>() else { return Some(Vec::new()) };
            let mut blob = vec![0; size + 1];
            rest.read_exact(&mut blob).ok()?;
            blob.truncate(size);
            Some(blob)
        };
        Ok(std::iter::from_fn(next).collect())
    }
}

/// A line of `ls-tree`, if it is of a blob with a path that a checkout could have.
fn entry(record: &[u8]) -> Option<(&str, (&str, &str))> {
    let (about, path) = str::from_utf8(record).ok()?.split_once('\t')?;
    let (mode, id) = about.split_once(" blob ")?;
    path.split('/').all(|part| !["", ".", ".."].contains(&part)).then_some((path, (mode, id)))
}

/// From the top of the repository. `None` if it leads out.
fn link_target(link: &str, target: &str) -> Option<String> {
    let mut parts: Vec<&str> = link.split('/').collect();
    parts.pop();
    for part in target.split('/') {
        match part {
            "" | "." => {}
            ".." => {
                parts.pop()?;
            }
            name => parts.push(name),
        }
    }
    (!target.starts_with('/')).then(|| parts.join("/"))
}
