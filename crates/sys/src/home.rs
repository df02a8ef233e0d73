//! Where inspan keeps things.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use inspan_core::world::IdCounters;
use inspan_core::{Environment, RUN_HOME_VARIABLE, RandomId, RunId, UserError};

use crate::{IoContext, IoError, files};

/// A socket's path may have 103 bytes on macOS, and its name takes up to 28.
const SOCKET_DIR_BYTES: usize = 72;

#[derive(Clone, Debug)]
pub struct Home {
    data: PathBuf,
    config: PathBuf,
    /// Whether `INSPAN_HOME` chose it.
    chosen: bool,
}

/// The files of one run.
#[derive(Clone, Debug)]
pub struct RunDir {
    pub dir: PathBuf,
}

impl Home {
    pub fn find(environment: &Environment) -> Result<Self, UserError> {
        let path = |name| environment.path(name);
        let xdg = |name, fallback| {
            let dir = path(name).filter(|dir| dir.is_absolute()).map(Path::to_owned);
            let dir = dir.or_else(|| Some(path("HOME")?.join(fallback))).ok_or_else(|| {
                UserError::failure(
                    "inspan has nowhere to keep its files",
                    "set HOME or INSPAN_HOME",
                )
            })?;
            Ok::<_, UserError>(files::resolve(&dir.join("inspan")))
        };
        let home = match path("INSPAN_HOME") {
            Some(dir) => Self::at(dir),
            None => Self {
                data: xdg("XDG_DATA_HOME", ".local/share")?,
                config: xdg("XDG_CONFIG_HOME", ".config")?.join("config.toml"),
                chosen: false,
            },
        };
        match home.data.to_str().and(home.config.to_str()) {
            Some(_) => Ok(home),
            None => Err(UserError::bad_input(
                format!("the path {} is not UTF-8", home.data.display()),
                "set INSPAN_HOME to one that is",
            )),
        }
    }

    pub fn at(dir: &Path) -> Self {
        let data = files::resolve(dir);
        Self { config: data.join("config.toml"), data, chosen: true }
    }

    /// `environment` as a task or the daemon inherits it, so that it finds this home from any directory.
    pub fn child_environment(&self, environment: Environment) -> Environment {
        let mut environment = environment.inheritable();
        if self.chosen {
            environment.set("INSPAN_HOME", &self.data);
        }
        environment
    }

    /// Whether a process with this environment belongs to a run of this home.
    pub fn is_inside_run(&self, environment: &Environment) -> bool {
        environment.get(RUN_HOME_VARIABLE) == Some(self.data.as_os_str())
    }

    pub fn create(&self) -> Result<(), IoError> {
        files::private_dir(&self.sockets())
    }

    pub fn dir(&self) -> &Path {
        &self.data
    }

    pub fn config(&self) -> &Path {
        &self.config
    }

    /// A copy of the last config that had no fault.
    pub fn last_good_config(&self) -> PathBuf {
        self.data.join("last-good-config.toml")
    }

    /// The real file, through any symlink.
    pub fn database(&self) -> PathBuf {
        files::resolve(&self.data.join("inspan.db"))
    }

    /// Beside the real database, so that two homes that share one cannot both write it.
    pub fn daemon_lock(&self) -> PathBuf {
        files::with_suffix(&self.database(), ".lock")
    }

    pub fn daemon_log(&self) -> PathBuf {
        self.data.join("daemon.log")
    }

    pub fn workspaces(&self) -> PathBuf {
        self.data.join("workspaces")
    }

    /// The records of the spare workspaces.
    pub fn spares(&self) -> PathBuf {
        self.data.join("spares")
    }

    /// The records of the workspaces in which `init` tries a base.
    pub fn trials(&self) -> PathBuf {
        self.data.join("trials")
    }

    /// What setups have made, for new workspaces to start from.
    pub fn snapshots(&self) -> PathBuf {
        self.data.join("snapshots")
    }

    /// What setup made in each workspace that no snapshot has.
    pub fn setup_files(&self) -> PathBuf {
        self.data.join("setup-files")
    }

    /// The copies of tasks' work that `try` runs.
    pub fn previews(&self) -> PathBuf {
        self.data.join("previews")
    }

    /// When a person last gave a command.
    pub fn presence(&self) -> PathBuf {
        self.data.join("presence.json")
    }

    /// The clean directories in which checks run.
    pub fn checks(&self) -> PathBuf {
        self.data.join("checks")
    }

    /// The ignored files of cleaned worktrees.
    pub fn ignored_files(&self) -> PathBuf {
        self.data.join("ignored")
    }

    /// What a sandbox hides.
    pub fn private(&self) -> Vec<PathBuf> {
        vec![self.data.clone(), self.database(), files::resolve(&self.config)]
    }

    pub fn sandboxes(&self) -> PathBuf {
        self.data.join("sandboxes")
    }

    /// A workspace's private repositories, and its changes to the caches.
    pub fn sandbox_state(&self, owner: &RandomId) -> PathBuf {
        self.sandboxes().join(&owner.0)
    }

    pub fn all_caches(&self) -> PathBuf {
        self.data.join("caches")
    }

    /// What the sandboxes of one repository share.
    pub fn caches(&self, repo: &Path) -> PathBuf {
        self.all_caches().join(&crate::digest(repo.as_os_str().as_encoded_bytes())[..16])
    }

    pub fn tasks(&self) -> PathBuf {
        self.data.join("tasks")
    }

    /// A task's private files: its environment, attachments and runs.
    pub fn task(&self, task: &RandomId) -> PathBuf {
        self.tasks().join(&task.0)
    }

    pub fn attachments(&self, task: &RandomId) -> PathBuf {
        self.task(task).join("attachments")
    }

    pub fn environment(&self, task: &RandomId, environment: &RandomId) -> PathBuf {
        self.task(task).join(format!("environment-{environment}"))
    }

    /// All of a task's environment files, in use or not.
    pub fn environments(&self, task: &RandomId) -> impl Iterator<Item = PathBuf> + use<> {
        let is_environment = |path: &PathBuf| {
            path.file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b"environment-"))
        };
        files::children(&self.task(task)).filter(is_environment)
    }

    pub fn run(&self, task: &RandomId, run: RunId) -> RunDir {
        RunDir { dir: self.task(task).join(format!("run-{run}")) }
    }

    /// The runs of every task that has files.
    pub fn runs(&self) -> impl Iterator<Item = RunDir> {
        let places = files::children(&self.tasks()).flat_map(|task| files::children(&task));
        places.map(|dir| RunDir { dir }).filter(|place| place.lock().exists())
    }

    /// Holds the highest task id, in case the database becomes unreadable.
    pub fn last_task_id(&self) -> PathBuf {
        self.data.join("last-task-id")
    }

    /// The notifications that have yet to be delivered, and the buttons of those that have been.
    pub fn outbox(&self) -> PathBuf {
        self.data.join("outbox.json")
    }

    /// Holds the number of the last event that a person has been notified of.
    pub fn last_notified(&self) -> PathBuf {
        self.data.join("last-notified")
    }

    /// Holds the number of the last span that a collector has taken.
    pub fn last_exported(&self) -> PathBuf {
        self.data.join("last-exported")
    }

    /// The spans of commands that need no daemon, until one stores them.
    pub fn loose_spans(&self) -> PathBuf {
        self.data.join("spans")
    }

    /// The web page's address and tokens, while it is on.
    pub fn web(&self) -> PathBuf {
        self.data.join("web.json")
    }

    /// Where another tool's database is copied to be read.
    pub fn import_scratch(&self) -> PathBuf {
        self.data.join("importing")
    }

    /// Attachments on their way from a browser to a task.
    pub fn uploads(&self) -> PathBuf {
        self.data.join("uploads")
    }

    pub fn highest_task_id(&self) -> u32 {
        fs::read_to_string(self.last_task_id())
            .ok()
            .and_then(|id| id.trim().parse().ok())
            .unwrap_or(0)
    }

    /// The highest ids that files outside the database show to have been used.
    pub fn ids_in_use(&self) -> IdCounters {
        let id = |run: RunDir| run.dir.file_name()?.to_str()?.strip_prefix("run-")?.parse().ok();
        let run = self.runs().filter_map(id).max();
        IdCounters { task: self.highest_task_id(), run: run.unwrap_or(0), ..IdCounters::default() }
    }

    pub fn sockets(&self) -> PathBuf {
        self.data.join("sockets")
    }

    pub fn daemon_socket(&self) -> Result<PathBuf, IoError> {
        Ok(self.reachable_sockets()?.join("daemon"))
    }

    pub fn host_socket(&self, task: &RandomId, run: RunId) -> Result<PathBuf, IoError> {
        Ok(self.reachable_sockets()?.join(format!("{task}-{run}")))
    }

    /// Removes the short link to `sockets`, for a home that is about to be deleted. If there is no link,
    /// the path is the directory itself, which stays.
    pub fn forget_alias(&self) {
        let _ = self.reachable_sockets().map(fs::remove_file);
    }

    /// The sockets' directory by a path short enough to bind and connect to.
    fn reachable_sockets(&self) -> Result<PathBuf, IoError> {
        let sockets = self.sockets();
        if sockets.as_os_str().len() <= SOCKET_DIR_BYTES {
            return Ok(sockets);
        }
        let user = crate::process::user();
        let aliases = PathBuf::from(format!("/tmp/inspan-{user}"));
        files::private_dir(&aliases)?;
        let found = fs::symlink_metadata(&aliases).at("examine", &aliases)?;
        if !found.is_dir() || found.uid() != user || found.mode() & 0o077 != 0 {
            return Err(std::io::Error::other("it is not yours alone")).at("use", &aliases);
        }
        let alias = aliases.join(crate::digest(sockets.as_os_str().as_encoded_bytes()));
        match symlink(&sockets, &alias) {
            Err(error) if !alias.is_symlink() => Err(error).at("create", &alias),
            _ => Ok(alias),
        }
    }
}

impl RunDir {
    pub fn lock(&self) -> PathBuf {
        self.dir.join("lock")
    }

    pub fn journal(&self) -> PathBuf {
        self.dir.join("journal.jsonl")
    }

    /// The run's own temporary directory, which goes when it ends.
    pub fn scratch(&self) -> PathBuf {
        self.dir.join("tmp")
    }

    /// Where the untracked files that a check left behind are moved.
    pub fn leftovers(&self) -> PathBuf {
        self.dir.join("leftovers")
    }
}
