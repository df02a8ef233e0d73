//! The settings and tags that a copy of a repository needs in order to behave like it.

use std::fs;
use std::path::PathBuf;

use inspan_core::CommitId;
use inspan_sys::files;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::repo::Repo;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RepoCopySettings {
    /// The identity for commits.
    name: String,
    address: String,
    /// The patterns that are in no tracked `.gitignore`.
    ignored: String,
    /// Those that `git describe` finds.
    tags: Vec<Tag>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Tag {
    name: String,
    commit: CommitId,
    is_annotated: bool,
}

impl Repo {
    pub fn portable_settings(&self, base: &CommitId) -> Result<RepoCopySettings> {
        let ident = self.git_as_user("var GIT_AUTHOR_IDENT").text()?;
        let (name, rest) = ident.split_once(" <").unwrap_or((&ident, ""));
        let own = fs::read_to_string(self.git_dir.join("info/exclude")).unwrap_or_default();
        let nearest = |is_annotated| {
            let kinds = if is_annotated { "--no-tags" } else { "--tags" };
            let name = self.git("describe --abbrev=0").args([kinds, base.as_str()]).text().ok()?;
            let commit = self.resolve(&format!("refs/tags/{name}^{{commit}}")).ok()??;
            Some(Tag { name, commit, is_annotated })
        };
        Ok(RepoCopySettings {
            name: name.to_owned(),
            address: rest.split('>').next().unwrap_or_default().to_owned(),
            ignored: format!("{}\n{own}", self.users_file("ignore", "core.excludesFile")?),
            tags: [false, true].into_iter().filter_map(nearest).collect(),
        })
    }

    /// Applies them in place of this machine's own settings.
    pub fn apply_portable_settings(&self, portable_settings: &RepoCopySettings) -> Result<()> {
        files::remove(&self.git_dir.join("config.lock"))?;
        for setting in [
            ["user.name", &portable_settings.name],
            ["user.email", &portable_settings.address],
            ["core.excludesFile", "/dev/null"],
            ["core.attributesFile", "/dev/null"],
            ["core.autocrlf", "false"],
        ] {
            self.git("config").args(setting).run()?;
        }
        let info = self.git_dir.join("info");
        files::private_dir(&info)?;
        files::replace(&info.join("exclude"), portable_settings.ignored.as_bytes())?;
        portable_settings.tags.iter().try_for_each(|Tag { name, commit, is_annotated }| {
            let tag = self.git("tag --force --no-sign").args(is_annotated.then_some("--message="));
            tag.args(["--", name, commit.as_str()]).run()
        })
    }

    /// The user's `ignore` or `attributes`, which apply to every repository. The setting `key` may
    /// name another file.
    pub(crate) fn users_file(&self, name: &str, key: &str) -> Result<String> {
        let dir = |name| self.git.environment.path(name);
        let usual = dir("XDG_CONFIG_HOME").map(PathBuf::from);
        let usual = usual.or_else(|| Some(dir("HOME")?.join(".config")));
        let named = self.git("config --path --get").arg(key).maybe()?;
        let path =
            named.map(|path| self.path.join(path)).or(usual.map(|dir| dir.join("git").join(name)));
        let text = path.and_then(|path| fs::read(path).ok()).unwrap_or_default();
        Ok(String::from_utf8_lossy(&text).into_owned())
    }
}
