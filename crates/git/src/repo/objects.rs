//! Reading and making commits and trees. Nothing here touches a ref or a checkout.

use inspan_core::CommitId;

use crate::command::Command;
use crate::repo::Repo;
use crate::{GitError, Result};

impl Repo {
    pub(crate) fn tree_of(&self, commit: &CommitId) -> Result<CommitId> {
        self.git("rev-parse --verify").arg(format!("{commit}^{{tree}}")).id()
    }

    pub(crate) fn contains(&self, commit: &CommitId, ancestor: &CommitId) -> Result<bool> {
        let asked = || self.git("merge-base --is-ancestor").args([ancestor, commit]).maybe();
        Ok(commit == ancestor || asked()?.is_some())
    }

    pub fn merge_base(&self, a: &CommitId, b: &CommitId) -> Result<Option<CommitId>> {
        if a == b {
            return Ok(Some(a.clone()));
        }
        Ok(self.git("merge-base").args([a, b]).maybe()?.map(CommitId))
    }

    /// Up to `limit` bytes of a file as a commit has it.
    pub fn file_at(&self, commit: &CommitId, path: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        let Some(blob) = self.resolve(&format!("{commit}:{path}"))? else { return Ok(None) };
        self.git("cat-file blob").arg(blob).bytes_up_to(limit).map(Some)
    }

    /// What a directory holds, as a commit has it. The root is `.`.
    pub fn names_at(&self, commit: &CommitId, dir: &str) -> Result<Vec<String>> {
        let paths = self
            .git("ls-tree -z --name-only --full-tree")
            .arg(commit)
            .arg(format!("{dir}/"))
            .records()?;
        Ok(paths.iter().filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect())
    }

    /// The path of every file in a commit.
    pub fn paths_at(&self, commit: &CommitId) -> Result<Vec<String>> {
        let paths = self.git("ls-tree -r -z --name-only --full-tree").arg(commit).records()?;
        Ok(paths.iter().map(|path| path.to_string_lossy().into_owned()).collect())
    }

    /// The lines that hold `text`, each with its path, in the files of these names at any depth.
    pub fn lines_with(
        &self,
        text: &str,
        revision: &str,
        names: &[&str],
    ) -> Result<Vec<(String, String)>> {
        let grep = self.git(
            "--git-dir=. grep -z -I --no-color --no-line-number --no-column --fixed-strings -e",
        );
        let specs = names.iter().map(|name| format!(":(glob)**/{name}"));
        // This runs in a host, where git's exit status may be lost.
        let found = grep.args([text, revision, "--"]).args(specs).output()?.stdout;
        let found = String::from_utf8_lossy(&found);
        let lines = found
            .lines()
            .filter_map(|line| line.strip_prefix(revision)?.strip_prefix(':')?.split_once('\0'));
        Ok(lines.map(|(path, line)| (path.to_owned(), line.to_owned())).collect())
    }

    /// An unsigned commit, made with no hook and no ref.
    pub(crate) fn commit_tree<'a>(
        &self,
        tree: &CommitId,
        parents: impl IntoIterator<Item = &'a CommitId>,
        message: impl Into<Vec<u8>>,
    ) -> Command {
        let parents = parents.into_iter().flat_map(|parent| ["-p", parent.as_str()]);
        self.git_as_user("commit-tree").arg(tree).args(parents).input(message)
    }

    /// A commit with the author and the message of `original`.
    pub(crate) fn copy_commit<'a>(
        &self,
        original: &CommitId,
        tree: &CommitId,
        parents: impl IntoIterator<Item = &'a CommitId>,
    ) -> Result<Command> {
        let log = self.git("log -1 --date=raw --format=%an%x00%ae%x00%ad%x00%B").arg(original);
        let about = log.text()?;
        let [name, email, date, message] = about.splitn(4, '\0').collect::<Vec<_>>()[..] else {
            return Err(GitError::Unusable(format!("the commit {original} cannot be read")));
        };
        let copy = self.commit_tree(tree, parents, message).env("GIT_AUTHOR_DATE", date);
        Ok(copy.env("GIT_AUTHOR_NAME", name).env("GIT_AUTHOR_EMAIL", email))
    }

    pub(crate) fn parents_of(&self, commit: &CommitId) -> Result<Vec<CommitId>> {
        self.git("rev-parse").arg(format!("{commit}^@")).ids()
    }

    /// False for one that was lost when the repository was cloned again.
    pub(crate) fn has_commit(&self, commit: &CommitId) -> Result<bool> {
        Ok(self.resolve(&format!("{commit}^{{commit}}"))?.is_some())
    }

    /// `commit-tree` does not read `commit.gpgSign`.
    pub(crate) fn signing_flag(&self) -> Result<Option<&'static str>> {
        let wanted = self.git_as_user("config --type=bool commit.gpgSign").maybe()?;
        Ok((wanted.as_deref() == Some("true")).then_some("-S"))
    }

    /// The tree of a merge; `None` if it conflicts. Merge attributes are taken from `base` (or by
    /// an older git from the user's checkout), so that an agent's `merge=union` hides nothing.
    pub(crate) fn merge_tree(&self, base: &CommitId, other: &CommitId) -> Result<Option<CommitId>> {
        let merge = self.git("merge-tree --write-tree --no-messages").env("GIT_ATTR_SOURCE", base);
        let output = merge.args([base, other]).output()?;
        match output.code {
            Some(0) => {
                Ok(Some(CommitId(String::from_utf8_lossy(&output.stdout).trim().to_owned())))
            }
            // A bad revision exits with 1 as well, but prints no tree.
            Some(1) if !output.stdout.is_empty() => Ok(None),
            _ => Err(output.error()),
        }
    }
}
