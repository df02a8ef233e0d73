//! Which hosts a sandbox may reach.

use std::collections::BTreeSet;
use std::io::Write;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::OnceLock;

use inspan_core::Environment;
use inspan_core::sandbox::{NetworkHost, SandboxPurpose, SandboxSpec, SandboxWorktree};
use inspan_sys::files;

use super::package_registries;

pub(super) struct HostRules {
    /// By the user: in `sandbox_hosts`, in an answer, or in a package manager's settings.
    pub(super) named: BTreeSet<NetworkHost>,
    /// Read when they are first needed, which for most runs is never.
    in_lock_files: OnceLock<BTreeSet<NetworkHost>>,
    /// Lists the hosts that setup has reached on the untouched base, one a line.
    reached: PathBuf,
    is_base_setup: bool,
    repos: Vec<SandboxWorktree>,
    environment: Environment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AllowedAddressScope {
    /// The user has named it.
    Anywhere,
    /// The host comes from a repository or matches a wildcard, so it must not resolve to this
    /// machine.
    Elsewhere,
    No,
}

impl HostRules {
    pub(super) fn new(spec: &SandboxSpec, environment: &Environment) -> Self {
        let mut named = package_registries::in_settings(environment);
        named.extend(spec.settings.hosts.iter().filter_map(|entry| NetworkHost::parse(entry)));
        Self {
            named,
            in_lock_files: OnceLock::new(),
            reached: spec.shared.join("hosts"),
            is_base_setup: spec.purpose == SandboxPurpose::BaseSetup,
            repos: spec.repos.clone(),
            environment: environment.clone(),
        }
    }

    pub(super) fn allow(&self, target: &NetworkHost) -> AllowedAddressScope {
        let covering = || self.named.iter().filter(|entry| entry.covers(target));
        if covering().any(|entry| !entry.has_wildcard()) {
            return AllowedAddressScope::Anywhere;
        }
        let in_lock_files = || {
            let each = self
                .repos
                .iter()
                .map(|repo| package_registries::in_lock_files(repo, &self.environment));
            each.flatten().collect()
        };
        let is_allowed = self.is_base_setup
            || covering().next().is_some()
            || self.was_reached(target)
            || self.in_lock_files.get_or_init(in_lock_files).contains(target);
        if is_allowed && !target.is_local() {
            AllowedAddressScope::Elsewhere
        } else {
            AllowedAddressScope::No
        }
    }

    /// If it cannot be written down, a later task asks about the host.
    pub(super) fn note_reached(&self, target: &NetworkHost) {
        if self.is_base_setup && !self.was_reached(target) {
            let file = files::private_dir(&self.reached.with_file_name(""))
                .and_then(|()| files::append(&self.reached));
            let _ = file.map(|mut file| file.write_all(format!("{target}\n").as_bytes()));
        }
    }

    fn was_reached(&self, target: &NetworkHost) -> bool {
        let list = std::fs::read_to_string(&self.reached).unwrap_or_default();
        list.lines().any(|line| line == target.to_string())
    }
}

/// Loopback, and the link-local addresses at which a cloud's machines get their credentials.
pub(super) fn is_this_machine(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            address.is_loopback() || address.is_link_local() || address.octets()[0] == 0
        }
        IpAddr::V6(address) => {
            address.is_loopback() || address.is_unicast_link_local() || address.is_unspecified()
        }
    }
}
