//! Recording an import once its counts are verified, and removing one.

use inspan_core::{Import, ImportCounts};
use inspan_sys::faults;
use rusqlite::Transaction;
use serde_json::to_string as json;

use crate::{Result, StoreError};

/// Comes last in its transaction, when all that a new import adds has been written.
pub(crate) fn record(transaction: &Transaction, before: &[Import], after: &[Import]) -> Result<()> {
    let lacks = |imports: &[Import], import: &Import| imports.iter().all(|it| it.id != import.id);
    for import in after.iter().filter(|it| lacks(before, it)) {
        transaction.execute("INSERT INTO imports VALUES (?, ?)", (import.id, json(import)?))?;
        faults::point("import-before-verifying");
        let stored = count(transaction, import)?;
        if stored != import.counts {
            return Err(StoreError::Miscounted(Box::new([import.counts, stored])));
        }
        faults::point("import-before-commit");
    }
    for import in before.iter().filter(|it| lacks(after, it)) {
        for rows in
            ["artifacts WHERE task", "events WHERE task", "orders WHERE task", "tasks WHERE id"]
        {
            let sql = format!("DELETE FROM {rows} IN (SELECT value FROM json_each(?))");
            transaction.execute(&sql, [json(&import.tasks)?])?;
        }
        transaction.execute("DELETE FROM imports WHERE id = ?", [import.id])?;
        faults::point("import-before-undoing");
    }
    Ok(())
}

fn count(transaction: &Transaction, import: &Import) -> Result<ImportCounts> {
    let (tasks, schedules) = (json(&import.tasks)?, json(&import.schedules)?);
    let sum = |what: &str, rows: &str, ids: &str| {
        let sql = format!(
            "SELECT ifnull(sum({what}), 0) FROM {rows} IN (SELECT value FROM json_each(?))"
        );
        transaction.query_row(&sql, [ids], |row| row.get::<_, u32>(0)).map(|sum| sum as usize)
    };
    Ok(ImportCounts {
        tasks: sum("1", "tasks JOIN orders ON task = id WHERE id", &tasks)?,
        unfinished: sum("NOT settled", "tasks WHERE id", &tasks)?,
        attempts: sum("json_array_length(data, '$.runs')", "tasks WHERE id", &tasks)?,
        events: sum("data ->> 'type' = 'imported'", "events WHERE task", &tasks)?,
        artifacts: sum("1", "artifacts WHERE task", &tasks)?,
        asks: sum("json_array_length(data, '$.asks')", "tasks WHERE id", &tasks)?,
        schedules: sum("1", "schedules WHERE id", &schedules)?,
    })
}
