//! The bare repositories that a worker keeps commits in.

use std::fs;
use std::path::Path;

use inspan_core::CommitId;
use inspan_sys::{IoContext, files};

use crate::Result;
use crate::command::Git;
use crate::repo::Repo;

impl Git {
    /// A bare repository at `dir`, made if need be, for commits such as `like`. `shallow` is what
    /// [`Repo::shallow`] says of their source.
    pub fn bare(&self, dir: &Path, like: &CommitId, shallow: &str) -> Result<Repo> {
        if !dir.join("HEAD").exists() {
            let staged = files::with_suffix(dir, ".new");
            files::remove(&staged)?;
            files::private_dir(&staged)?;
            let format = if like.0.len() == 64 { "sha256" } else { "sha1" };
            self.at(&staged, "init --quiet --bare --template= --object-format")
                .arg(format)
                .run()?;
            if !shallow.is_empty() {
                files::replace(&staged.join("shallow"), shallow.as_bytes())?;
            }
            fs::rename(&staged, dir).at("create", dir)?;
        }
        Ok(self.bare_at(dir))
    }

    pub fn bare_at(&self, dir: &Path) -> Repo {
        Repo {
            git: self.clone(),
            path: dir.to_owned(),
            git_dir: dir.to_owned(),
            fetched: None,
            added_from: None,
        }
    }
}

impl Repo {
    /// The contents of its `shallow` file.
    pub fn shallow(&self) -> String {
        fs::read_to_string(self.git_dir.join("shallow")).unwrap_or_default()
    }

    pub fn stash(&self) -> Result<Option<CommitId>> {
        self.resolve("refs/stash")
    }

    /// Adds `other` as an alternate. `other` must then never lose an object.
    pub fn borrow_from(&self, other: &Repo) -> Result<()> {
        let objects = other.git_dir.join("objects");
        let alternates = self.git_dir.join("objects/info/alternates");
        Ok(files::replace(&alternates, objects.as_os_str().as_encoded_bytes())?)
    }

    /// For a repository that only inspan writes.
    pub fn set_branch(&self, name: &str, to: &CommitId) -> Result<()> {
        self.set_own_ref(&format!("refs/heads/{name}"), to)
    }

    /// Joins its small packs, and drops no object.
    pub fn consolidate(&self) -> Result<()> {
        self.git("repack --quiet -d --geometric=2 --no-write-bitmap-index").run()
    }
}
