//! The sandbox as data: what the user has set, what one sandbox is made from, and what it refused.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::allow_rules::ToolUse;
use crate::id::RandomId;
use crate::string_enum::word_enum;

/// Holds a [`SandboxSpec`] as JSON, for `inspan confine`. A host has it too, empty. Both pass on the calls
/// of confined commands, so the daemon never takes a process that has it for a person.
pub const SPEC_VARIABLE: &str = "INSPAN_RUN_SANDBOX";
/// Names the socket through which a confined `inspan` reaches the daemon.
pub const DAEMON_VARIABLE: &str = "INSPAN_RUN_DAEMON";
/// Names the program through which a confined git has git-crypt's filters run outside.
pub const GIT_CRYPT_VARIABLE: &str = "INSPAN_RUN_GIT_CRYPT";
/// In [`SandboxSpec::state`]: where `inspan confine` lists the blocks that its command failed on.
pub const BLOCKS_FILE: &str = "blocks.json";
/// The text of the grant that lets a repository's checks run where nothing confines them.
pub const UNCONFINED_CHECKS: &str = "checks";
/// The exit status of a command whose sandbox could not be started.
pub const NOT_STARTED: i32 = 125;

word_enum! {
    /// How well commands are confined, from least to most.
    Tier {
        Off = "off",
        /// With Landlock or Seatbelt.
        Partial = "partial",
        /// With namespaces.
        Full = "full",
    }
}

/// The `sandbox` key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SandboxSetting {
    Off,
    /// The key is unset: confine as well as the machine can.
    #[default]
    Auto,
    /// Also confine `command` agents and every setup, and run nothing unconfined.
    Required,
}

impl From<bool> for SandboxSetting {
    fn from(is_on: bool) -> Self {
        if is_on { Self::Required } else { Self::Off }
    }
}

/// What the user has allowed. It is read from the config at each start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SandboxAllowances {
    /// Commands may write here.
    pub caches: Vec<PathBuf>,
    /// Commands may read these, and connect to the sockets among them.
    pub paths: Vec<PathBuf>,
    /// Variables that are kept although they look secret. A trailing `*` stands for any ending.
    pub env: Vec<String>,
    pub hosts: Vec<String>,
}

/// All that one sandbox is made from, besides the environment. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SandboxSpec {
    /// With `Off` nothing is confined, but a command is still pointed at its own worktree.
    pub tier: Tier,
    pub purpose: SandboxPurpose,
    pub settings: SandboxAllowances,
    pub workspace: PathBuf,
    pub repos: Vec<SandboxWorktree>,
    /// Whether the worktrees may only be read.
    #[serde(default)]
    pub is_read_only: bool,
    /// The first of the workspace's ports.
    pub port: u16,
    /// The workspace's private repositories and its changes to the caches.
    pub state: PathBuf,
    /// What all workspaces of the repository share: caches, and the hosts that setup reached.
    pub shared: PathBuf,
    /// inspan's own files and the agents' logins, which are hidden.
    pub private: Vec<PathBuf>,
    /// Exceptions to `private`.
    pub readable: Vec<PathBuf>,
    /// Paths that the task's commands name. One under `/tmp` is readable.
    pub named: Vec<PathBuf>,
    pub daemon_socket: Option<PathBuf>,
}

/// What a sandbox is started for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SandboxPurpose {
    /// An agent that may write, or a commit with its hooks. Commits are kept.
    Work,
    /// A check, or anything else whose commits are dropped.
    Script,
    /// Setup on the untouched base. It may reach any host but this machine, and fills the caches
    /// that later tasks share.
    BaseSetup,
    /// A git filter or merge driver, which may run beside an agent. It has no private repository
    /// and no caches, and may read the real repository.
    Filter,
    /// Reading commits out of a private repository.
    Export,
}

/// One worktree of the workspace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SandboxWorktree {
    pub worktree: PathBuf,
    /// The user's main checkout.
    pub checkout: PathBuf,
    pub git_dir: PathBuf,
    /// The entry of the user's linked worktree that the task was added from.
    pub added_from: Option<PathBuf>,
    /// Names the worktree's entry in `git_dir`.
    pub token: RandomId,
    /// Where that entry is instead, for the worktree of a check.
    pub entry: Option<PathBuf>,
    /// A revision that no agent of this task has written. Its lock files name the registries.
    pub base: String,
}

/// Something that the sandbox refused.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", content = "what", rename_all = "snake_case")]
#[schema(as = Block)]
pub enum SandboxBlock {
    /// A name, with its port unless that is 80 or 443.
    Host(String),
    Write(String),
    Read(String),
    Variable(String),
    /// A connection that did not go through the proxy.
    Network,
}

impl SandboxBlock {
    pub fn host(&self) -> Option<&str> {
        match self {
            Self::Host(host) => Some(host),
            _ => None,
        }
    }

    /// Completes "The sandbox blocked …".
    pub fn what(&self) -> String {
        match self {
            Self::Host(host) => format!("a connection to {host}"),
            Self::Write(path) => format!("a write to {path}"),
            Self::Read(path) => format!("access to {path}"),
            Self::Variable(name) => format!("the variable {name}"),
            Self::Network => "a connection that did not use its proxy".to_owned(),
        }
    }

    /// Its key among a task's `answers`.
    pub(crate) fn answer_key(&self) -> String {
        self.host().map_or_else(|| self.what(), |host| ToolUse::network(host).to_pattern())
    }

    /// The config key that allows what was blocked.
    pub fn key(&self) -> &'static str {
        match self {
            Self::Host(_) | Self::Network => "sandbox_hosts",
            Self::Write(_) => "sandbox_caches",
            Self::Read(_) => "sandbox_paths",
            Self::Variable(_) => "sandbox_env",
        }
    }
}

impl fmt::Display for SandboxBlock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entry = match self {
            Self::Network => "its HOST:PORT",
            Self::Write(_) => "the tool's own directory",
            _ => "it",
        };
        write!(
            f,
            "The sandbox blocked {}. To allow that, add {entry} to `{}` in the user's inspan config.",
            self.what(),
            self.key()
        )
    }
}

/// An entry of `sandbox_hosts`, or the place that a connection is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NetworkHost {
    /// In lower case. In an entry, a leading `*.` stands for any subdomain, and `*` for any name.
    pub name: String,
    /// An entry without one covers every port.
    pub port: Option<u16>,
}

impl NetworkHost {
    pub const LOCAL: &str = "localhost";

    /// Reads `name`, `name:port` or `[::1]:port`. Every spelling of loopback becomes `localhost`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        let (name, port) = match text.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
            Some((name, port)) => (name, Some(port.parse().ok().filter(|port| *port != 0)?)),
            None => (text.as_str(), None),
        };
        let name = name.trim_end_matches('.');
        let is_name = |name: &str| {
            (1..=253).contains(&name.len())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        };
        let is_valid = match name.strip_prefix('[').and_then(|name| name.strip_suffix(']')) {
            Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
            None => name == "*" || is_name(name.strip_prefix("*.").unwrap_or(name)),
        };
        let name = if ["127.0.0.1", "[::1]"].contains(&name) { Self::LOCAL } else { name };
        is_valid.then(|| Self { name: name.to_owned(), port })
    }

    pub fn is_local(&self) -> bool {
        self.name == Self::LOCAL
    }

    pub fn has_wildcard(&self) -> bool {
        self.name.starts_with('*')
    }

    pub fn covers(&self, target: &Self) -> bool {
        let has_name = match self.name.strip_prefix('*') {
            Some(ending) => target.name.ends_with(ending),
            None => self.name == target.name,
        };
        has_name && self.port.is_none_or(|port| target.port == Some(port))
    }

    /// Whether one of `entries` covers the host that is asked about as `label`.
    pub fn any_covers(entries: &[String], label: &str) -> bool {
        let target = Self::parse(label).map(|host| Self { port: host.port.or(Some(443)), ..host });
        let mut entries = entries.iter().filter_map(|entry| Self::parse(entry));
        target.is_some_and(|target| {
            entries.any(|entry| {
                entry.covers(&target) && (entry.name == target.name || !target.is_local())
            })
        })
    }

    /// The name in an ask, which leaves out the ports of HTTP and HTTPS.
    pub fn label(&self) -> String {
        match self.port {
            Some(80 | 443) if !self.is_local() => self.name.clone(),
            _ => self.to_string(),
        }
    }
}

impl fmt::Display for NetworkHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_covers_its_name_its_subdomains_or_one_port() {
        let covers = |entry, target| {
            NetworkHost::parse(entry)
                .zip(NetworkHost::parse(target))
                .map(|(entry, target)| entry.covers(&target))
        };
        assert_eq!(covers(" Example.com", "example.com.:443"), Some(true));
        assert_eq!(covers("example.com", "a.example.com:443"), Some(false));
        assert_eq!(covers("*.example.com", "a.example.com:443"), Some(true));
        assert_eq!(covers("*.example.com", "badexample.com:443"), Some(false));
        assert_eq!(covers("localhost:5432", "[::1]:5432"), Some(true));
        assert_eq!(covers("127.0.0.1:5432", "localhost:5433"), Some(false));
        for entry in ["", "https://example.com", "a b", "host:0", "host:99999", "a*", "[x]"] {
            assert_eq!(NetworkHost::parse(entry), None, "{entry}");
        }
    }
}
