//! `db`. It opens the database file directly, since it is needed most when the daemon cannot start.

use std::path::Path;

use inspan_core::{TaskId, UserError, text};
use inspan_store::{RestoreResult, StoreError};
use inspan_sys::run_processes::RunProcesses;
use inspan_sys::{Home, Lock, files};
use serde_json::json;

use crate::args::DbCommand;
use crate::client::{Client, absolute};
use crate::printer::{PLAIN, paint};
use crate::{Context, Exit, ExitResult};

pub(super) fn db(command: DbCommand, cx: &Context) -> ExitResult {
    let database = cx.client.home.database();
    let (report, message) = match command {
        DbCommand::Check => {
            let message = if database.exists() {
                check(&database)?
            } else {
                "There is no database yet.".to_owned()
            };
            (json!({"ok": true, "path": database}), message)
        }
        DbCommand::Backup { file } => {
            let file = absolute(&file)?;
            inspan_store::back_up(&database, &file).map_err(|error| match error {
                StoreError::Exists(_) => {
                    UserError { kind: inspan_core::UserErrorKind::BadInput, ..error.into() }
                }
                error => error.into(),
            })?;
            (json!({"path": file}), format!("Backed up to {}.", file.display()))
        }
        DbCommand::Restore { file } => {
            let restored = restore(&cx.client, &absolute(&file)?)?;
            let report =
                json!({"path": database, "kept": restored.kept, "paused": restored.paused});
            (report, describe(&restored, &database))
        }
    };
    cx.out.data(&report, |_| paint(PLAIN, message));
    Ok(Exit::Success)
}

pub(super) fn check(database: &Path) -> Result<String, UserError> {
    let tasks = inspan_store::check(database)?;
    Ok(format!("{} is sound, with {}", database.display(), text::count(tasks, "task")))
}

fn restore(client: &Client, backup: &Path) -> Result<RestoreResult, UserError> {
    let home = &client.home;
    let in_use = |who: &str| {
        UserError::conflict(format!("{who} is running"), "run `inspan daemon stop --all` first")
    };
    if home.is_inside_run(&client.environment) {
        return Err(in_use("the run that called this"));
    }
    home.create()?;
    let lock = Lock::try_take(&home.daemon_lock())?.ok_or_else(|| in_use("the daemon"))?;
    if any_run_lives(home)? {
        return Err(in_use("an agent or check"));
    }
    if files::resolve(backup) == home.database() {
        return Err(UserError::bad_input("that is the database itself", "name a backup"));
    }
    inspan_store::restore(&home.database(), backup, home.ids_in_use(), &lock).map_err(|error| {
        match error {
            StoreError::Io(_) | StoreError::Newer { .. } => error.into(),
            error => UserError::bad_input(
                error.to_string(),
                "name a file made by `inspan db backup`; nothing was changed",
            ),
        }
    })
}

fn describe(restored: &RestoreResult, database: &Path) -> String {
    let mut lines = vec![format!("Restored {}.", database.display())];
    lines.extend(
        restored.kept.iter().map(|path| format!("The old database is now {}.", path.display())),
    );
    let paused: Vec<String> = restored.paused.iter().map(TaskId::to_string).collect();
    if !paused.is_empty() {
        lines.push(format!(
            "These tasks are paused until you resume them, unless they have landed since: {}.",
            text::listing(&paused)
        ));
    }
    lines.push("`inspan doctor` finds the work of any task that is newer than the backup.".into());
    lines.join("\n")
}

pub(super) fn any_run_lives(home: &Home) -> Result<bool, UserError> {
    for run in home.runs() {
        if Lock::is_held(&run.lock())? {
            return Ok(true);
        }
    }
    Ok(RunProcesses::of_home(home).find().is_ok_and(|found| !found.is_empty()))
}
