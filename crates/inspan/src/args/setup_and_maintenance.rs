//! The arguments of the commands that set up and maintain inspan.

use std::path::PathBuf;

use clap::Subcommand;
use inspan_core::landing::LandMethod;
use inspan_core::spec::ImportTool;

#[derive(Debug, clap::Args)]
pub(crate) struct InitArgs {
    /// Write the repository's own .inspan/config.toml instead of your config
    #[arg(long)]
    pub(crate) shared: bool,
    /// The check, instead of the proposed one
    #[arg(long, value_name = "CMD")]
    pub(crate) check: Option<String>,
    /// How work lands, instead of what is proposed
    #[arg(long, value_name = "HOW", value_parser = super::one_of::<LandMethod>(LandMethod::WORDS))]
    pub(crate) land: Option<LandMethod>,
    /// Do not try the setup and the check on the base
    #[arg(long)]
    pub(crate) no_trial: bool,
    /// [default: the current one]
    #[arg(long, value_name = "PATH")]
    pub(crate) repo: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct TrustArgs {
    /// List what is trusted or always allowed: everywhere, or with --repo in one repository
    #[arg(long, conflicts_with = "revoke")]
    pub(crate) list: bool,
    /// Revoke the entry with this text, or all of this repository's entries
    #[arg(long, value_name = "TEXT", num_args = 0..=1)]
    pub(crate) revoke: Option<Option<String>>,
    /// [default: the current one]
    #[arg(long, value_name = "PATH")]
    pub(crate) repo: Option<PathBuf>,
    /// The branch whose commands to trust [default: the checkout's]
    #[arg(long, value_name = "BRANCH", conflicts_with_all = ["list", "revoke"])]
    pub(crate) base: Option<String>,
}

#[derive(Debug, clap::Args)]
#[command(override_usage = "inspan import [OPTIONS] <TOOL> [PATH]
       inspan import [OPTIONS] --undo [TOOL]")]
pub(crate) struct ImportArgs {
    /// The tool to import from; optional with --undo. Stop the tool first
    #[arg(required_unless_present = "undo", value_parser = super::one_of::<ImportTool>(ImportTool::WORDS))]
    pub(crate) tool: Option<ImportTool>,
    /// The tool's directory, database or config file [default: its usual location]
    pub(crate) path: Option<PathBuf>,
    /// Check the data and print what would be imported, but change nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Remove what the last import added, unless any of it has been worked on
    #[arg(long, conflicts_with_all = ["path", "dry_run"])]
    pub(crate) undo: bool,
}

#[derive(Debug, Subcommand)]
pub(crate) enum DbCommand {
    /// Write a consistent copy of the database, even while tasks run. It never overwrites a file
    Backup { file: PathBuf },
    /// Check every page and record of the database
    Check,
    /// Restore a backup, keep the database that it replaces, and pause the unfinished tasks
    Restore { file: PathBuf },
}

#[derive(Debug, Subcommand)]
pub(crate) enum DaemonCommand {
    #[command(flatten)]
    Control(DaemonControl),
    /// Run the daemon in the foreground
    Run,
}

#[derive(Debug, Subcommand)]
pub(crate) enum DaemonControl {
    /// Start the daemon if it is not running. Other commands do this automatically
    Start,
    /// Stop the daemon. Agents keep working
    Stop {
        /// Stop every agent and check too. They resume with the next daemon
        #[arg(long)]
        all: bool,
    },
    /// Restart the daemon. Agents keep working
    Restart,
    /// Show whether the daemon is running, without starting it
    Status,
    /// Print the end of the daemon's log
    Log {
        /// How many lines
        #[arg(short = 'n', long, value_name = "N", default_value_t = 200)]
        lines: usize,
    },
    /// Write a systemd user unit or a launchd agent that starts the daemon at login
    Install {
        /// Print the file instead
        #[arg(long)]
        print: bool,
    },
}

#[derive(Debug, clap::Args)]
pub(crate) struct WebArgs {
    /// Print a read-only link
    #[arg(long)]
    pub(crate) observe: bool,
    /// Do not open a browser
    #[arg(long)]
    pub(crate) no_open: bool,
    /// The address to listen on; remembered [default: 127.0.0.1:7477, or a free port]
    #[arg(long, value_name = "IP:PORT")]
    pub(crate) listen: Option<std::net::SocketAddr>,
    /// The URL at which a tunnel or proxy serves the page; remembered, and "" clears it
    #[arg(long, value_name = "URL")]
    pub(crate) public_url: Option<String>,
    /// Replace both tokens, which signs every browser out
    #[arg(long)]
    pub(crate) reset: bool,
    /// Turn the page off, and forget its address and tokens
    #[arg(long, conflicts_with_all = ["observe", "listen", "public_url", "reset"])]
    pub(crate) off: bool,
}

#[derive(Debug, Subcommand)]
pub(crate) enum NotifyCommand {
    /// Send a message through each channel, and say what is wrong with those that fail
    Test,
    /// Print the link that pairs a Telegram chat with your bot
    Pair,
}
