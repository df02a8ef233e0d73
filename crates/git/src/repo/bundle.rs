//! Moving commits between machines as bundles.

use std::fs;
use std::path::Path;

use inspan_core::CommitId;
use inspan_sys::{IoContext, random_token};

use crate::repo::Repo;
use crate::{GitError, Result};

/// A smaller bundle becomes loose objects: a pack for every turn would slow the repository down.
const SMALL_BYTES: u64 = 256 << 10;

impl Repo {
    /// Bundles the commits that are in `commit` and not in `known`, and returns whether there were
    /// any. Commits of `known` that this repository lacks are ignored.
    pub fn bundle(&self, commit: &CommitId, known: &[CommitId], file: &Path) -> Result<bool> {
        let known: String = known.iter().map(|commit| format!("^{commit}\n")).collect();
        let new = self.git("rev-list -1 --ignore-missing --stdin").arg(commit).input(&*known);
        if new.text()?.is_empty() {
            return Ok(false);
        }
        // A bundle can only be of a ref.
        let name = format!("refs/inspan/bundled/{}", random_token());
        self.set_own_ref(&name, commit)?;
        let create = self.git("bundle create --quiet").arg(file);
        let made = create.args(["--ignore-missing", "--stdin", &name]).input(known).run();
        self.delete_own_ref(&name).and(made).map(|()| true)
    }

    /// Takes in a bundle's objects, and sets no ref.
    pub fn unbundle(&self, file: &Path) -> Result<()> {
        if file.metadata().at("read", file)?.len() > SMALL_BYTES {
            return self.git("bundle unbundle").arg(file).run();
        }
        let bundle = fs::read(file).at("read", file)?;
        let header = bundle.windows(2).position(|pair| pair == b"\n\n").map_or(0, |at| at + 2);
        self.git("unpack-objects -q").input(&bundle[header..]).run()
    }

    /// Checks that all objects of a commit that a worker has named are here. Those of `known` are
    /// not checked again.
    pub fn must_have_objects_of(&self, commit: &CommitId, known: &CommitId) -> Result<()> {
        if !commit.0.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(GitError::Unusable("the worker named no commit".to_owned()));
        }
        self.git("rev-list --objects --quiet").arg(commit).arg(format!("^{known}")).run()
    }

    /// Names what a bundle of the commit would lack: submodules, or files that go through a filter.
    pub fn missing_from_bundles(&self, commit: &CommitId) -> Result<Option<String>> {
        let modules = self.file_at(commit, ".gitmodules", 1 << 20)?.unwrap_or_default();
        if String::from_utf8_lossy(&modules).contains("[submodule") {
            return Ok(Some("submodules".to_owned()));
        }
        let tracked = self.git("grep --no-color -h -F filter=").arg(commit);
        let mut lines = tracked.arg(":(top,glob)**/.gitattributes").maybe()?.unwrap_or_default();
        let own = fs::read_to_string(self.git_dir.join("info/attributes")).unwrap_or_default();
        let users = self.users_file("attributes", "core.attributesFile")?;
        lines.extend(["\n", &own, "\n", &users]);
        let words =
            lines.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
        let drivers = self.git("config --name-only --get-regexp ^filter[.]").maybe()?;
        let is_set = |name| drivers.iter().any(|keys| keys.contains(&format!("filter.{name}.")));
        Ok(words.filter_map(|word| word.strip_prefix("filter=")).find_map(|name| match name {
            "lfs" => Some("files in Git LFS".to_owned()),
            _ => is_set(name).then(|| format!("files that go through git's filter `{name}`")),
        }))
    }
}
