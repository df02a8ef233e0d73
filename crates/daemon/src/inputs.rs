//! A task's private files: its environment and its attachments. Neither goes in the database.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use inspan_core::{
    Environment, MARK_VARIABLE, RUN_HOME_VARIABLE, Refusal, TRACE_VARIABLE, Task, Token, limits,
    text,
};
use inspan_git::Git;
use inspan_sys::{At, IoError, files, random_token};

use crate::state::Daemon;

impl Daemon {
    /// The environment that a caller gave, or else the daemon's.
    pub(crate) fn inherit(&self, given: Option<Environment>) -> Environment {
        given.map_or_else(|| self.environment.clone(), |given| self.home.hand_on(given))
    }

    pub(crate) fn keep_environment(
        &self,
        task: &Token,
        name: &Token,
        environment: &Environment,
    ) -> Result<(), IoError> {
        files::private_dir(&self.home.task(task))?;
        let path = self.home.environment(task, name);
        files::replace(&path, &serde_json::to_vec(environment).at("write", &path)?)?;
        files::sync_parent(&self.home.task(task))
    }

    /// A task that has been cleaned no longer has its own.
    pub(crate) fn environment_of(&self, task: &Task) -> Result<Environment, IoError> {
        self.kept_environment(&task.token, &task.environment)
    }

    pub(crate) fn kept_environment(
        &self,
        owner: &Token,
        name: &Token,
    ) -> Result<Environment, IoError> {
        match read_environment(&self.home.environment(owner, name)) {
            Err(error) if error.is_not_found() => Ok(self.environment.clone()),
            read => read,
        }
    }

    /// A task's environment for processes that can later be found by `mark`.
    pub(crate) fn marked_environment(
        &self,
        task: &Task,
        mark: &str,
    ) -> Result<Environment, IoError> {
        let mut environment = self.environment_of(task)?;
        self::mark(&mut environment, task, mark, self.home.dir());
        Ok(environment)
    }

    pub(crate) fn git_of(&self, task: &Task) -> Result<Git, IoError> {
        self.environment_of(task).map(|environment| self.git_for(task, environment))
    }

    pub(crate) fn upload(&self, name: &str, contents: &[u8]) -> Result<PathBuf, Refusal> {
        let refuse = |why: &str, remedy: &str| {
            Refusal::bad_input(format!("cannot attach {}: {why}", text::subject(name)), remedy)
        };
        let file =
            Path::new(name).file_name().filter(|file| file.len() < 200 && !name.contains('\0'));
        let file = file.ok_or_else(|| refuse("that cannot be a file's name", "rename it"))?;
        if contents.len() as u64 > limits::ATTACHMENT_BYTES {
            return Err(refuse("it is over the limit of 10 MiB", "attach a part of it"));
        }
        let dir = self.home.uploads().join(random_token().0);
        files::private_dir(&dir)?;
        files::replace(&dir.join(file), contents)?;
        Ok(dir.join(file))
    }

    /// Copies files for a task, so that it has them as they were when they were given.
    pub(crate) fn attach(&self, task: &Token, paths: &[PathBuf]) -> Result<Vec<PathBuf>, Refusal> {
        if paths.len() > limits::ATTACHMENTS {
            return Err(Refusal::bad_input(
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
        paths
            .iter()
            .enumerate()
            .map(copy)
            .collect::<Result<_, _>>()
            .inspect_err(|_| drop(files::remove(&dir)))
    }
}

pub(crate) fn mark(environment: &mut Environment, task: &Task, mark: &str, home: &Path) {
    environment.set(MARK_VARIABLE, mark);
    environment.set(RUN_HOME_VARIABLE, home);
    environment.set(TRACE_VARIABLE, task.step_span().to_string());
    environment.set("INSPAN_TASK", task.id.to_string());
}

pub(crate) fn read_environment(path: &Path) -> Result<Environment, IoError> {
    serde_json::from_slice(&fs::read(path).at("read", path)?).at("read", path)
}

fn read_attachment(path: &Path) -> Result<Vec<u8>, Refusal> {
    let refuse = |why: &str, remedy: &str| {
        Refusal::bad_input(format!("cannot attach {}: {why}", path.display()), remedy)
    };
    let unreadable = |error: std::io::Error| refuse(&error.to_string(), "check the path");
    if !path.metadata().map_err(unreadable)?.is_file() {
        return Err(refuse("it is not a file", "attach the files in it one by one"));
    }
    let mut contents = Vec::new();
    let read = File::open(path)
        .and_then(|it| it.take(limits::ATTACHMENT_BYTES + 1).read_to_end(&mut contents));
    match read.map_err(unreadable)? as u64 {
        0..=limits::ATTACHMENT_BYTES => Ok(contents),
        _ => Err(refuse("it is over the limit of 10 MiB", "attach a part of it")),
    }
}
