//! Recording an import once its counts are verified, and removing one.

use inspan_core::import::{ImportCounts, ImportRecord};
use inspan_sys::faults;
use rusqlite::Transaction;
use serde_json::to_string as json;

use crate::{Result, StoreError};

/// Must come last in its transaction, when everything that a new import adds has been written.
pub(crate) fn record(
    transaction: &Transaction,
    before: &[ImportRecord],
    after: &[ImportRecord],
) -> Result<()> {
    let contains = |imports: &[ImportRecord], id| imports.iter().any(|import| import.id == id);
    for added in after.iter().filter(|import| !contains(before, import.id)) {
        add(transaction, added)?;
    }
    for undone in before.iter().filter(|import| !contains(after, import.id)) {
        remove(transaction, undone)?;
    }
    Ok(())
}

fn add(transaction: &Transaction, import: &ImportRecord) -> Result<()> {
    transaction.execute("INSERT INTO imports VALUES (?, ?)", (import.id, json(import)?))?;
    faults::point("import-before-verifying");
    let stored = count(transaction, import)?;
    if stored != import.counts {
        return Err(StoreError::CountsDiffer { read: import.counts.into(), stored: stored.into() });
    }
    faults::point("import-before-commit");
    Ok(())
}

fn remove(transaction: &Transaction, import: &ImportRecord) -> Result<()> {
    let tasks = json(&import.tasks)?;
    for table in ["artifacts", "events", "specs", "runs"] {
        let sql = format!("DELETE FROM {table} WHERE task IN (SELECT value FROM json_each(?))");
        transaction.execute(&sql, [&tasks])?;
    }
    transaction
        .execute("DELETE FROM tasks WHERE id IN (SELECT value FROM json_each(?))", [tasks])?;
    transaction.execute("DELETE FROM imports WHERE id = ?", [import.id])?;
    faults::point("import-before-undoing");
    Ok(())
}

fn count(transaction: &Transaction, import: &ImportRecord) -> Result<ImportCounts> {
    let tasks = json(&import.tasks)?;
    let schedules = json(&import.schedules)?;
    let sum = |what: &str, rows: &str, ids: &str| {
        let sql = format!(
            "SELECT ifnull(sum({what}), 0) FROM {rows} IN (SELECT value FROM json_each(?))"
        );
        transaction.query_row(&sql, [ids], |row| row.get::<_, u32>(0)).map(|sum| sum as usize)
    };
    Ok(ImportCounts {
        tasks: sum("1", "tasks JOIN specs ON task = id WHERE id", &tasks)?,
        unfinished: sum("NOT settled", "tasks WHERE id", &tasks)?,
        attempts: sum("1", "runs WHERE task", &tasks)?,
        events: sum("data ->> 'type' = 'imported'", "events WHERE task", &tasks)?,
        artifacts: sum("1", "artifacts WHERE task", &tasks)?,
        asks: sum("json_array_length(data, '$.asks')", "tasks WHERE id", &tasks)?,
        schedules: sum("1", "schedules WHERE id", &schedules)?,
    })
}
