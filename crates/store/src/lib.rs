//! The SQLite store. One process writes it: the one that holds the daemon's lock.

mod backup;
mod error;
mod imports;
mod read;
mod schema;
mod write;

pub use backup::{Restored, back_up, back_up_beside, check, restore};
pub use error::StoreError;
pub use read::Reader;
pub use schema::VERSION;
pub use write::{Records, Store};

type Result<T> = std::result::Result<T, StoreError>;
