//! How two trees differ.

use std::path::{Path, PathBuf};

use inspan_core::CommitId;

use crate::Result;
use crate::command::Command;
use crate::command::Git;
use crate::command::records;
use crate::command::status::TrackedFile;
use crate::repo::Repo;
use crate::repo::inherit_checkout_settings::CRYPT_KEYS;

/// How many binary files are looked at, to see whether they are text after all.
const BINARY_FILES_READ: usize = 100;
/// How much of such a file is looked at.
const SAMPLE_BYTES: u64 = 8 << 10;

/// One path that differs.
pub(crate) struct ChangedPath {
    pub(crate) path: PathBuf,
    pub(crate) is_added: bool,
    pub(crate) is_deleted: bool,
    /// The commit that it now links to, if it is a submodule.
    pub(crate) link: Option<CommitId>,
    /// The commit that it linked to, if it was one.
    pub(crate) old_link: Option<CommitId>,
    /// What it was, if only its contents have changed.
    pub(crate) before_edit: Option<TrackedFile>,
}

impl ChangedPath {
    /// From a `diff-tree` or `diff-index` with `-z --no-renames`.
    fn read(diff: Command) -> Result<Vec<Self>> {
        let change = |[about, path]: &[PathBuf; 2]| {
            let fields = Vec::from_iter(about.to_str()?.trim_start_matches(':').split(' '));
            let [old_mode, mode, old_id, id, kind] = fields[..] else { return None };
            let link = |mode, id: &str| (mode == "160000").then(|| CommitId(id.to_owned()));
            Some(Self {
                path: path.clone(),
                is_added: kind == "A",
                is_deleted: kind == "D",
                link: link(mode, id),
                old_link: link(old_mode, old_id),
                before_edit: (kind == "M" && mode == old_mode).then(|| TrackedFile {
                    mode: mode.into(),
                    id: old_id.into(),
                    path: path.clone(),
                }),
            })
        };
        Ok(diff.records()?.as_chunks().0.iter().filter_map(change).collect())
    }
}

impl Git {
    /// How the index of the checkout at `dir` differs from a commit.
    pub(crate) fn staged_changes(&self, dir: &Path, commit: &CommitId) -> Result<Vec<ChangedPath>> {
        let diff = self.at(dir, "diff-index --cached -z --no-renames --ignore-submodules=none");
        ChangedPath::read(diff.arg(commit).arg("--"))
    }
}

/// A difference as people read it.
#[derive(Debug, Default)]
pub struct DiffText {
    /// A byte that is not UTF-8 is written as `<0xE9>`.
    pub patch: String,
    pub truncated: bool,
    /// Each path with its lines added and removed, if it is text.
    pub files: Vec<(String, Option<(u64, u64)>)>,
}

impl DiffText {
    /// One for each file.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.files.iter().map(|(path, lines)| match lines {
            Some((added, removed)) => format!("{path}: +{added} -{removed}"),
            None => format!("{path}: binary"),
        })
    }
}

impl Repo {
    pub(crate) fn changes(&self, from: &CommitId, to: &CommitId) -> Result<Vec<ChangedPath>> {
        let listed = self.git("diff-tree -r -z --no-renames --ignore-submodules=none");
        ChangedPath::read(listed.args([from, to]))
    }

    /// `prefix` goes before each path. It runs in the user's checkout and with no external driver,
    /// so that nothing an agent wrote decides what is shown.
    pub fn diff(&self, from: &str, to: &str, prefix: &str, limit: u64) -> Result<DiffText> {
        let diff = |words| self.git(words).args(["--ignore-submodules=none", from, to]);
        let prefixes = [format!("--src-prefix=a/{prefix}"), format!("--dst-prefix=b/{prefix}")];
        let patch_command = || diff("diff-tree -r --patch --find-renames").args(&prefixes);
        let bytes = patch_command().bytes_up_to(limit)?;
        let mut truncated = bytes.len() as u64 == limit;
        let mut patch = patch_text(&bytes);

        let counts = diff("diff-tree -r -z --numstat").bytes()?;
        let files: Vec<_> = records(&counts).filter_map(line_counts).collect();
        let binaries = files.iter().filter(|(_, lines)| lines.is_none() && !truncated);
        let readable: Vec<String> = binaries
            .take(BINARY_FILES_READ)
            .filter(|(path, _)| self.is_readable(path, [from, to]))
            .map(|(path, _)| format!(":(top,literal){path}"))
            .collect();
        if !readable.is_empty() {
            let room = limit - bytes.len() as u64;
            let texts = patch_command().args(["--text", "--"]).args(readable).bytes_up_to(room)?;
            truncated = texts.len() as u64 == room;
            patch = with_texts(&patch, &patch_text(&texts));
        }
        if self.git_dir.join(CRYPT_KEYS).is_dir() && !truncated {
            let room = limit.saturating_sub(patch.len() as u64);
            // git decrypts each side before it hands it to this command.
            let settings = ["diff.git-crypt.textconv=cat".into()];
            let words = "diff-tree -r --patch --find-renames --textconv";
            let decrypted = self.git.configured(&self.users_checkout(), &settings, words);
            let encrypted = [from, to, "--", ":(top,attr:diff=git-crypt)"];
            let texts = decrypted.args(&prefixes).args(encrypted).bytes_up_to(room)?;
            truncated = texts.len() as u64 == room;
            patch = with_texts(&patch, &patch_text(&texts));
        }
        let files = files.into_iter().map(|(path, lines)| (format!("{prefix}{path}"), lines));
        Ok(DiffText { patch, truncated, files: files.collect() })
    }

    /// Whether a file that git calls binary is text in each of the trees that have it. One NUL in a
    /// script, or `-diff` in `.gitattributes`, is enough for git to leave its changes out.
    fn is_readable(&self, path: &str, trees: [&str; 2]) -> bool {
        let sample = |tree: &&str| {
            self.git("cat-file blob").arg(format!("{tree}:{path}")).bytes_up_to(SAMPLE_BYTES).ok()
        };
        trees.iter().filter_map(sample).all(|sample| {
            let is_odd = |byte: &&u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
            sample.iter().filter(is_odd).count() <= 1 + sample.len() / 50
        })
    }
}

/// From a record of `--numstat`.
fn line_counts(record: &[u8]) -> Option<(String, Option<(u64, u64)>)> {
    let record = spell_invalid_bytes(record);
    let [added, removed, path] = record.splitn(3, '\t').collect::<Vec<_>>()[..] else {
        return None;
    };
    Some((path.to_owned(), added.parse().ok().zip(removed.parse().ok())))
}

/// It ends in a newline even if it was cut, so that another patch can follow it.
fn patch_text(bytes: &[u8]) -> String {
    let mut text = spell_invalid_bytes(bytes);
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text
}

/// One replacement character for all of them would make different bytes look alike.
fn spell_invalid_bytes(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|byte| format!("<0x{byte:02X}>")));
    }
    text
}

/// `patch`, with the part of each binary file replaced by its part of `texts`, if it has one.
fn with_texts(patch: &str, texts: &str) -> String {
    let texts = file_parts(texts);
    let replace = |part: &str| {
        let header = part.split_once("\nBinary files ").map(|(header, _)| header);
        let text = header.and_then(|header| texts.iter().find(|text| text.starts_with(header)));
        text.map_or(part, |text| text).to_owned()
    };
    file_parts(patch).into_iter().map(replace).collect()
}

fn file_parts(mut patch: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    while !patch.is_empty() {
        let end = patch.find("\ndiff --git ").map_or(patch.len(), |newline| newline + 1);
        parts.push(&patch[..end]);
        patch = &patch[end..];
    }
    parts
}
