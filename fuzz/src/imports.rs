//! Another tool's files: Agent 007's JSON, or the SQL that makes a database of the other two.

use inspan_core::Environment;
use inspan_core::spec::ImportTool;
use rusqlite::Connection;
use rusqlite::limits::Limit;

pub(crate) fn run(input: &[u8]) {
    let dir = tempfile::tempdir().expect("a temporary directory");
    let file = dir.path().join("source");
    let text = String::from_utf8_lossy(input);
    let tool = if text.starts_with('{') {
        std::fs::write(&file, input).expect("disk space");
        ImportTool::Agent007
    } else {
        let database = Connection::open(&file).expect("a database");
        // The input must not attach any other file.
        database.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0).expect("a limit");
        let setup = ["PRAGMA foreign_keys = OFF", "PRAGMA synchronous = OFF", "BEGIN"];
        for statement in setup.into_iter().chain(text.split(";\n")).chain(["COMMIT"]) {
            let _ = database.execute_batch(statement);
        }
        if text.contains("todos") { ImportTool::Marver } else { ImportTool::Dealer }
    };
    match inspan_import::read(tool, Some(&file), &Environment::default(), dir.path()) {
        Ok(legacy) => legacy.entries.iter().for_each(|entry| {
            crate::assert_round_trips(&(entry.provenance.clone(), entry.not_before));
        }),
        Err(error) => assert!(!error.message.is_empty() && !error.remedy.is_empty()),
    }
}
