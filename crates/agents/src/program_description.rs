//! The description of an agent program: everything that inspan does differently for it.

use inspan_core::UserError;
use inspan_core::agent::{AgentKind, Mode, ProgramCapabilities, UsageReporting};
use inspan_protocol::host::{AgentSessionSettings, LaunchRequest};

use crate::adapter::Adapter;
use crate::adapter::acp_dialect::AcpDialect;
use crate::adapter::permission_requests::PermissionPolicy;
use crate::launch_inputs::AgentLaunchInputs;
use crate::permission_flags::KnownFlags;
use crate::repo_config::{LeftOutSettings, RepoAgentSettings, StartupFiles, WorktreeFiles};

type AdapterConstructor = fn(AgentSessionSettings, PermissionPolicy) -> Box<dyn Adapter>;

/// An agent program that inspan has built-in support for. Each is declared in its own module under
/// `programs`, starting from [`ProgramDescription::DEFAULT`].
pub struct ProgramDescription {
    /// What the planner needs to know.
    pub info: ProgramCapabilities,
    /// Its name in messages.
    pub title: &'static str,
    /// `None` if it is named as its profile is.
    pub(crate) executable: Option<&'static str>,
    /// `None` if the tests do not run the real program.
    pub tested: Option<TestedRelease>,
    /// Adds its flags, variables and files to a launch. It must route the agent's commands through
    /// the sandbox if the invocation has one.
    pub(crate) prepare: fn(&mut AgentLaunchInputs, &mut LaunchRequest, &mut LeftOutSettings),
    /// The adapter for its own protocol, which makes its name a `kind` in the config. `None` if it
    /// speaks ACP.
    pub(crate) adapter: Option<AdapterConstructor>,
    /// How its ACP differs from the usual.
    pub(crate) dialect: AcpDialect,
    /// Whether its file tools are safe from a symlink that appears after they have checked a path.
    pub(crate) has_safe_file_tools: bool,
    pub flags: KnownFlags,
    /// Whether a profile may set `effort`.
    pub takes_effort: bool,
    pub login_check: Option<LoginCheck>,
    /// The files to read from the base commit for `prepare`: a path, `DIRECTORY/` or `**/NAME`.
    pub(crate) project_files: &'static [&'static str],
    /// Files that are usually ignored by git, and so are also read from the user's checkout.
    pub(crate) local_files: &'static [&'static str],
    /// Paths whose presence in a worktree sets [`AgentLaunchInputs::has_worktree_config`].
    pub worktree_config: &'static [&'static str],
    /// The names of the instruction files that it loads from any directory above a file it touches.
    pub(crate) nested_instructions: &'static [&'static str],
    /// Reads every project setting that needs trust, so that `inspan trust` can list them.
    pub(crate) find_untrusted: fn(&RepoAgentSettings, &mut LeftOutSettings),
    pub(crate) startup: StartupFiles,
    pub sandbox_override: Option<SandboxBypassSetting>,
}

/// The release that the end-to-end tests install.
#[derive(Clone, Copy)]
pub struct TestedRelease {
    pub npm_package: &'static str,
    pub version: &'static str,
}

/// A command that succeeds only if the user is logged in.
pub struct LoginCheck {
    pub args: &'static [&'static str],
    pub remedy: &'static str,
}

/// A machine-wide setting that takes precedence over inspan's, and so would keep the agent's
/// commands out of the sandbox.
pub struct SandboxBypassSetting {
    /// Files, or directories of files, that may contain it.
    pub paths: &'static [&'static str],
    pub setting: &'static str,
}

impl ProgramDescription {
    /// An ACP agent that reads nothing from the repository.
    pub(crate) const DEFAULT: Self = Self {
        info: ProgramCapabilities {
            name: "",
            // `auto` needs a safety check of the agent's own.
            modes: &[Mode::ReadOnly, Mode::Ask, Mode::Edit, Mode::Bypass],
            has_interface: false,
            reports: UsageReporting::Tokens,
            can_be_confined: true,
        },
        title: "",
        executable: None,
        tested: None,
        prepare: |_, _, _| {},
        adapter: None,
        dialect: AcpDialect::USUAL,
        has_safe_file_tools: false,
        flags: KnownFlags::DEFAULT,
        takes_effort: false,
        login_check: None,
        project_files: &[],
        local_files: &[],
        worktree_config: &[],
        nested_instructions: &[],
        find_untrusted: |_, _| {},
        startup: StartupFiles::NOTHING,
        sandbox_override: None,
    };

    pub fn executable(&self) -> &'static str {
        self.executable.unwrap_or(self.info.name)
    }

    /// How inspan speaks to it when it is not in a terminal.
    pub fn kind(&self) -> AgentKind {
        if self.adapter.is_some() { AgentKind::Native } else { AgentKind::Acp }
    }

    /// Fails if the program, started in `directory`, would run untrusted code from there or read
    /// instructions from outside the workspace.
    pub fn check_startup(
        &self,
        project: &RepoAgentSettings,
        directory: &dyn WorktreeFiles,
    ) -> Result<(), UserError> {
        self.startup.check(self.info.name, project, directory)
    }
}
