//! The environment that a confined command gets.

use std::ffi::OsString;
use std::path::Path;

use inspan_core::Environment;
use inspan_core::sandbox::{DAEMON_VARIABLE, GIT_CRYPT_VARIABLE, SandboxPurpose, Tier};

use crate::ipc_protocol::StartRequest;
use crate::package_caches::PreparedCaches;
use crate::path_rules::TMP;
use crate::redirect_to_worktree::CheckoutRedirect;
use crate::{known_credentials, network};

/// Signing keys are outside, and commits are signed on their way out. These are variables so that
/// they also hold in the repositories that a project's tests make.
const GIT_SETTINGS: [(&str, &str); 2] = [("commit.gpgSign", "false"), ("tag.gpgSign", "false")];

pub(super) struct CommandEnvironment {
    /// `sandbox_env`.
    kept: Vec<String>,
    set: Vec<(String, OsString)>,
    redirect: CheckoutRedirect,
    _caches: PreparedCaches,
}

impl CommandEnvironment {
    pub(super) fn new(
        start: &StartRequest,
        caches: PreparedCaches,
        redirect: CheckoutRedirect,
        proxy_port: u16,
    ) -> Self {
        let StartRequest { spec, dir, .. } = start;
        let mut set = Vec::new();
        let mut add = |name: &str, value: OsString| set.push((name.to_owned(), value));
        // The shorter path leaves room for the sockets that tests make there. An agent also reads
        // its temporary files from outside.
        let is_short = spec.tier == Tier::Full && spec.purpose != SandboxPurpose::Work;
        let tmp: OsString = if is_short { TMP.into() } else { dir.tmp().into() };
        // Before version 15, nyc writes to the home directory unless this is set.
        add("SPAWN_WRAP_SHIM_ROOT", tmp.clone());
        add("TMPDIR", tmp);
        add(DAEMON_VARIABLE, dir.daemon_socket().into());
        add(GIT_CRYPT_VARIABLE, dir.git_crypt().into());
        // A hard link would let a change in the worktree reach the cache.
        add("UV_LINK_MODE", "copy".into());
        add("GIT_CONFIG_COUNT", GIT_SETTINGS.len().to_string().into());
        for (index, (key, value)) in GIT_SETTINGS.into_iter().enumerate() {
            add(&format!("GIT_CONFIG_KEY_{index}"), key.into());
            add(&format!("GIT_CONFIG_VALUE_{index}"), value.into());
        }
        for (name, value) in network::variables(proxy_port, start.overrides_tools) {
            add(name, value.into());
        }
        caches.variables.iter().for_each(|(name, dir)| add(name, dir.into()));
        Self { kept: spec.settings.env.clone(), set, redirect, _caches: caches }
    }

    /// Returns the names of the secrets that it removed.
    pub(super) fn apply(&self, environment: &mut Environment, cwd: &Path) -> Vec<String> {
        // These would name the user's own proxy, which only inspan's can reach.
        environment.retain(|name, _| !network::names_proxy(name));
        let secrets = known_credentials::remove_secrets(environment, &self.kept);
        self.set.iter().for_each(|(name, value)| environment.set(name, value));
        self.redirect.apply(environment, cwd);
        secrets
    }
}
