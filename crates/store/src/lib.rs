//! The SQLite store. One process writes it: the one that holds the daemon's lock.

mod backup;
mod database_file;
mod error;
mod migrations;
mod read;
mod retention;
mod task_imports;
mod write;

pub use backup::{RestoreResult, back_up, back_up_beside, check, restore};
pub use error::StoreError;
pub use migrations::VERSION;
pub use read::Reader;
pub use retention::{OldEvents, Pruner};
pub use write::{ChangeRecords, Store};

type Result<T> = std::result::Result<T, StoreError>;
