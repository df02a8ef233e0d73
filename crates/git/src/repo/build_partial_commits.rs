//! Reading a change file by file, and building commits that have only a part of it.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::path::Path;

use inspan_core::CommitId;
use inspan_sys::{IoContext, files};

use crate::Result;
use crate::command::records;
use crate::repo::Repo;

/// A path that differs between two commits.
#[derive(Clone, Debug)]
pub struct ChangedFile {
    pub path: String,
    pub old: Option<FileVersion>,
    pub new: Option<FileVersion>,
    /// The lines added and removed. `None` for a binary file.
    pub lines: Option<(u64, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileVersion {
    pub mode: String,
    id: String,
}

impl FileVersion {
    fn parse(mode: &str, id: &str) -> Option<Self> {
        (mode != "000000").then(|| Self { mode: mode.to_owned(), id: id.to_owned() })
    }

    /// Whether it is neither a symlink nor a submodule.
    pub fn is_file(&self) -> bool {
        self.mode.starts_with("100")
    }
}

impl Repo {
    pub fn changed_files(&self, from: &CommitId, to: &CommitId) -> Result<Vec<ChangedFile>> {
        let words = "diff-tree -r -z --raw --numstat --no-renames --ignore-submodules=none";
        let output = self.git(words).args([from, to]).bytes()?;
        // Each path has two raw records. After all of those come the counts, in the same order.
        let records: Vec<_> = records(&output).map(String::from_utf8_lossy).collect();
        let (raw, counts) = records.split_at(records.len() / 3 * 2);
        let file = |(raw, counts): (&[_], &Cow<str>)| {
            let [about, path]: &[Cow<str>; 2] = raw.try_into().ok()?;
            let about: Vec<&str> = about.strip_prefix(':')?.split(' ').collect();
            let [old_mode, new_mode, old_id, new_id, _] = about[..] else { return None };
            let mut counts = counts.split('\t').map(|count| count.parse().ok());
            Some(ChangedFile {
                path: path.to_string(),
                old: FileVersion::parse(old_mode, old_id),
                new: FileVersion::parse(new_mode, new_id),
                lines: counts.next()?.zip(counts.next()?),
            })
        };
        Ok(raw.chunks(2).zip(counts).filter_map(file).collect())
    }

    /// Whether a commit has a path that [`Self::changed_matching`] would match.
    pub fn has_matching(&self, commit: &CommitId, globs: &[String]) -> Result<bool> {
        let empty = self.git("hash-object -t tree /dev/null").id()?;
        Ok(!self.changed_matching(&empty, commit, globs)?.is_empty())
    }

    /// The changed paths that match a glob, or lie in a directory that does.
    pub fn changed_matching(
        &self,
        from: &CommitId,
        to: &CommitId,
        globs: &[String],
    ) -> Result<Vec<String>> {
        let globs = globs.iter().map(|glob| glob.trim_end_matches('/'));
        let specs =
            globs.flat_map(|glob| [format!(":(top,glob){glob}"), format!(":(top,glob){glob}/**")]);
        let diff = self.git("diff-tree -r -z --name-only --no-renames").args([from, to]);
        let paths = diff.arg("--").args(specs).records()?;
        Ok(paths.iter().map(|path| path.to_string_lossy().into_owned()).collect())
    }

    pub fn texts<'a>(&self, files: impl Iterator<Item = &'a FileVersion>) -> Result<Vec<String>> {
        let blobs = self.blobs(files.map(|file| file.id.as_str()))?;
        Ok(blobs.iter().map(|blob| String::from_utf8_lossy(blob).into_owned()).collect())
    }

    /// Stores a plain file.
    pub fn store_text(&self, text: &str) -> Result<FileVersion> {
        let id = self.git("hash-object -w --stdin").input(text).text()?;
        Ok(FileVersion { mode: "100644".to_owned(), id })
    }

    /// A commit on top of `parent` that has these versions. `None` removes a path. A kill may leave
    /// files in `scratch`.
    pub fn commit_with(
        &self,
        parent: &CommitId,
        versions: &[(&str, Option<FileVersion>)],
        message: &str,
        scratch: &Path,
    ) -> Result<CommitId> {
        if versions.is_empty() {
            return Ok(parent.clone());
        }
        let scratch = tempfile::tempdir_in(scratch).at("write in", scratch)?;
        let index = scratch.path().join("index");
        let settings = ["core.sparseCheckout=false", "core.splitIndex=false", "index.sparse=false"];
        let git = |words| self.git.configured(&self.path, &settings.map(Into::into), words);
        let entry = |(path, version): &(&str, Option<FileVersion>)| match version {
            Some(FileVersion { mode, id }) => format!("{mode} {id}\t{path}\0"),
            None => format!("0 {}\t{path}\0", "0".repeat(parent.as_str().len())),
        };
        let entries: String = versions.iter().map(entry).collect();
        git("read-tree").arg(parent).index(&index).run()?;
        git("update-index -z --replace --index-info").index(&index).input(entries).run()?;
        let tree = git("write-tree").index(&index).id()?;
        self.commit_tree(&tree, [parent], message).id()
    }

    /// The lines of the patch between two commits, with no context, however long it is.
    pub fn patch_lines(
        &self,
        from: &CommitId,
        to: &CommitId,
    ) -> Result<impl Iterator<Item = String> + use<>> {
        self.lines_of(
            "diff-tree -r --patch --text --unified=0 --no-renames",
            &[from.as_str(), to.as_str()],
        )
    }

    /// The same for each commit that `to` has and `from` lacks.
    pub fn history_lines(
        &self,
        from: &CommitId,
        to: &CommitId,
    ) -> Result<impl Iterator<Item = String> + use<>> {
        let words = "log --format= --patch --text --unified=0 --no-renames --no-color \
                     --no-ext-diff --no-textconv --src-prefix=a/ --dst-prefix=b/";
        self.lines_of(words, &[&format!("{from}..{to}"), "--"])
    }

    fn lines_of(&self, words: &str, args: &[&str]) -> Result<impl Iterator<Item = String> + use<>> {
        let mut file: File = files::scratch()?;
        let copy = file.try_clone().at("run git in", &self.path)?;
        let output = self.git(words).args(args).output_to(copy)?;
        if output.code != Some(0) {
            return Err(output.error());
        }
        file.rewind().at("read from git in", &self.path)?;
        let lines = BufReader::new(file).split(b'\n').map_while(|line| line.ok());
        Ok(lines.map(|line| String::from_utf8_lossy(&line).into_owned()))
    }
}
