//! Git and the sandbox.
//!
//! A sandbox never gets the real repository. It gets a private one (`private`), from which commits
//! are copied out afterwards (`export`). inspan's own git runs outside, and runs nothing from an
//! agent's tree there: its hooks are off, and filters and merge drivers run inside (`guard`). The
//! hooks that must run are run inside, one by one (`hooks`).

mod config;
mod export;
mod guard;
mod hooks;
mod private;

pub(crate) use self::guard::Guard;
pub(crate) use self::hooks::HookFailure;
pub use self::private::PrivateRepo;
