//! git-crypt in a private repository. Its keys stay outside the sandbox, so its filters run there,
//! and git inside calls a program that passes each file to them.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use inspan_core::sandbox::GIT_CRYPT_VARIABLE;
use inspan_sys::{IoContext, files};

use crate::Result;
use crate::command::Git;
use crate::repo::inherit_checkout_settings::CRYPT_KEYS;
use crate::worktree::PrivateRepo;

const CRYPT_PROGRAM: &str = "git-crypt-filter";

/// A filter from the user's own config. It finds its key in `git_dir`.
pub struct CryptFilter {
    pub git_dir: PathBuf,
    pub command: String,
}

impl PrivateRepo {
    /// Each filter, by the name that git inside gives to the program in [`GIT_CRYPT_VARIABLE`].
    pub fn crypt_filters(&self, git: &Git) -> Result<Vec<(String, CryptFilter)>> {
        if !self.real.join(CRYPT_KEYS).exists() {
            return Ok(Vec::new());
        }
        let config = self.real_config(git)?;
        let filters = config.crypt_filters().map(|(key, command)| {
            let filter = CryptFilter { git_dir: self.real.clone(), command: command.to_owned() };
            (self.filter_name(key), filter)
        });
        Ok(filters.collect())
    }

    /// For a git whose caller has cleared the environment, as tox does.
    pub fn link_crypt_program(&self, program: &Path) -> Result<()> {
        if self.real.join(CRYPT_KEYS).exists() {
            let link = self.dir.join(CRYPT_PROGRAM);
            files::remove(&link)?;
            symlink(program, &link).at("write", &link)?;
        }
        Ok(())
    }

    pub(super) fn filter_command(&self, key: &str) -> String {
        let link = self.dir.join(CRYPT_PROGRAM);
        // git replaces `%f` in a filter's command.
        let link = link.to_string_lossy().replace('%', "%%");
        let link = shlex::try_quote(&link).unwrap_or_default();
        format!("program=${{{GIT_CRYPT_VARIABLE}:-{link}}}; \"$program\" {}", self.filter_name(key))
    }

    /// It needs no quoting in a shell.
    fn filter_name(&self, key: &str) -> String {
        inspan_sys::digest(self.dir.join(key).as_os_str().as_encoded_bytes())
    }
}
