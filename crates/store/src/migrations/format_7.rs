//! From format 6 (inspan 0.1.0) to format 7.
//!
//! No release writes format 7 yet, so a change to a stored type adds its rewrite here.

use rusqlite::Transaction;
use serde_json::Value;

use super::rewrite;
use crate::Result;

pub(super) fn migrate(transaction: &Transaction) -> Result<()> {
    transaction.execute_batch(
        "ALTER TABLE requests RENAME COLUMN reply TO data;

         CREATE TABLE runs (
             task     INTEGER NOT NULL REFERENCES tasks,
             position INTEGER NOT NULL,
             data     TEXT NOT NULL,
             UNIQUE (task, position)
         ) STRICT;
         INSERT INTO runs SELECT tasks.id, run.key, run.value
             FROM tasks, json_each(tasks.data, '$.runs') AS run;
         UPDATE tasks SET data = json_remove(data, '$.runs');",
    )?;
    rewrite(transaction, "tasks", task)?;
    rewrite(transaction, "schedules", schedule)
}

fn task(task: &mut Value) {
    // A task that began without the sandbox finishes without it.
    settings(&mut task["settings"], "off");
}

fn schedule(schedule: &mut Value) {
    settings(&mut schedule["settings"], "auto");
}

/// `sandbox` was a list of writable directories, or null if the user had not asked for one.
fn settings(settings: &mut Value, default_sandbox: &str) {
    let sandbox = if settings["sandbox"].is_null() { default_sandbox } else { "required" };
    settings["sandbox"] = sandbox.into();
}
