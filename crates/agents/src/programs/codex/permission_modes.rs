//! How each mode maps to Codex's settings.

use inspan_core::agent::Mode;
use inspan_protocol::host::AgentSessionSettings;

pub(super) struct PermissionSettings {
    pub(super) approval: &'static str,
    /// Codex's own sandbox.
    pub(super) sandbox: &'static str,
    /// Who decides approvals.
    pub(super) reviewer: &'static str,
}

impl PermissionSettings {
    fn of(session: &AgentSessionSettings) -> Self {
        let is_confined = session.sandbox_tmp.is_some();
        let (approval, sandbox, reviewer) = match session.mode {
            // inspan's sandbox replaces Codex's own, which may not be able to start inside it. In
            // `read-only` mode inspan's mounts the worktree read-only.
            Mode::Ask if is_confined => ("untrusted", "danger-full-access", "user"),
            Mode::ReadOnly | Mode::Edit | Mode::Auto if is_confined => {
                ("on-request", "danger-full-access", "user")
            }
            Mode::ReadOnly => ("never", "read-only", "user"),
            Mode::Ask => ("untrusted", "workspace-write", "user"),
            Mode::Edit => ("on-request", "workspace-write", "user"),
            Mode::Auto => ("on-request", "workspace-write", "auto_review"),
            Mode::Bypass => ("never", "danger-full-access", "user"),
        };
        Self { approval, sandbox, reviewer }
    }

    /// To enforce a repository's rules, inspan must be asked about every command.
    pub(super) fn headless(session: &AgentSessionSettings) -> Self {
        let policy = Self::of(session);
        if session.rules.is_empty() || session.mode == Mode::ReadOnly {
            policy
        } else {
            Self { approval: "untrusted", reviewer: "user", ..policy }
        }
    }

    /// Its interface has no policy that asks before every command, but a read-only sandbox makes it
    /// ask before any that writes.
    pub(super) fn in_terminal(session: &AgentSessionSettings) -> Self {
        match session.mode {
            Mode::Ask => Self { approval: "on-request", sandbox: "read-only", reviewer: "user" },
            _ => Self::of(session),
        }
    }
}
