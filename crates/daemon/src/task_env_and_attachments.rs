//! A task's private files: its environment and its attachments. Neither goes in the database.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use inspan_core::{Environment, RandomId, Task, UserError, input_limits, text};
use inspan_sys::{Home, IoContext, IoError, files, random_token};

use crate::log_errors::LogErrorExt;
use crate::process_env_markers;

#[derive(Clone)]
pub(crate) struct TaskEnvAndAttachments {
    home: Arc<Home>,
    daemon_environment: Arc<Environment>,
}

impl TaskEnvAndAttachments {
    pub(crate) fn new(home: Arc<Home>, daemon_environment: Arc<Environment>) -> Self {
        Self { home, daemon_environment }
    }

    pub(crate) fn home(&self) -> &Home {
        &self.home
    }

    /// Used for tasks that were not added from a shell.
    pub(crate) fn daemon_environment(&self) -> &Environment {
        &self.daemon_environment
    }

    /// The environment that a caller gave, or else the daemon's.
    pub(crate) fn environment_for_request(&self, given: Option<Environment>) -> Environment {
        given.map_or_else(
            || self.daemon_environment().clone(),
            |given| self.home.child_environment(given),
        )
    }

    /// `owner` is the token of a task or a schedule.
    pub(crate) fn save_environment(
        &self,
        owner: &RandomId,
        name: &RandomId,
        environment: &Environment,
    ) -> Result<(), IoError> {
        files::private_dir(&self.home.task(owner))?;
        let path = self.home.environment(owner, name);
        files::replace(&path, &serde_json::to_vec(environment).at("write", &path)?)?;
        files::sync_parent(&self.home.task(owner))
    }

    /// Falls back to the daemon's, because cleaning a task removes its own.
    pub(crate) fn load_environment(
        &self,
        owner: &RandomId,
        name: &RandomId,
    ) -> Result<Environment, IoError> {
        match read_environment(&self.home.environment(owner, name)) {
            Err(error) if error.is_not_found() => Ok(self.daemon_environment().clone()),
            read => read,
        }
    }

    pub(crate) fn environment_of(&self, task: &Task) -> Result<Environment, IoError> {
        self.load_environment(&task.token, &task.environment)
    }

    /// A task's environment, for processes that can later be found by `mark`.
    pub(crate) fn marked_environment(
        &self,
        task: &Task,
        mark: &str,
    ) -> Result<Environment, IoError> {
        let mut environment = self.environment_of(task)?;
        process_env_markers::set(&mut environment, task, mark, self.home.dir());
        Ok(environment)
    }

    /// Stores a file from the web page until a task attaches it.
    pub(crate) fn upload(&self, name: &str, contents: &[u8]) -> Result<PathBuf, UserError> {
        let refuse = |why: &str, remedy: &str| {
            UserError::bad_input(format!("cannot attach {}: {why}", text::subject(name)), remedy)
        };
        let file = match Path::new(name).file_name() {
            Some(file) if file.len() < 200 && !name.contains('\0') => file,
            _ => return Err(refuse("that is not a valid file name", "rename it")),
        };
        if contents.len() as u64 > input_limits::ATTACHMENT_BYTES {
            return Err(refuse("it is over the limit of 10 MiB", "attach a part of it"));
        }
        let dir = self.home.uploads().join(random_token().0);
        files::private_dir(&dir)?;
        files::replace(&dir.join(file), contents)?;
        Ok(dir.join(file))
    }

    /// Copies files for a task, so that later edits to the originals do not reach it.
    pub(crate) fn attach(
        &self,
        task: &RandomId,
        paths: &[PathBuf],
    ) -> Result<Vec<PathBuf>, UserError> {
        if paths.len() > input_limits::ATTACHMENTS {
            return Err(UserError::bad_input(
                format!("{} attachments are over the limit of 20", paths.len()),
                "attach fewer, or put them in one archive",
            ));
        }
        let dir = self.home.attachments(task).join(random_token().0);
        let copy = |(index, path): (usize, &PathBuf)| {
            let contents = read_attachment(path)?;
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let taken = dir.join(&*name).exists();
            let copy = dir.join(if taken { format!("{}-{name}", index + 1) } else { name.into() });
            files::private_dir(&dir)?;
            files::replace(&copy, &contents)?;
            Ok(copy)
        };
        let copies: Result<_, UserError> = paths.iter().enumerate().map(copy).collect();
        if copies.is_err() {
            files::remove(&dir).or_log("remove partly copied attachments");
        }
        copies
    }
}

pub(crate) fn read_environment(path: &Path) -> Result<Environment, IoError> {
    serde_json::from_slice(&fs::read(path).at("read", path)?).at("read", path)
}

fn read_attachment(path: &Path) -> Result<Vec<u8>, UserError> {
    let refuse = |why: &str, remedy: &str| {
        UserError::bad_input(format!("cannot attach {}: {why}", path.display()), remedy)
    };
    let unreadable = |error: std::io::Error| refuse(&error.to_string(), "check the path");
    if !path.metadata().map_err(unreadable)?.is_file() {
        return Err(refuse("it is not a file", "attach the files in it one by one"));
    }
    let mut contents = Vec::new();
    let file = File::open(path).map_err(unreadable)?;
    file.take(input_limits::ATTACHMENT_BYTES + 1).read_to_end(&mut contents).map_err(unreadable)?;
    if contents.len() as u64 > input_limits::ATTACHMENT_BYTES {
        return Err(refuse("it is over the limit of 10 MiB", "attach a part of it"));
    }
    Ok(contents)
}
