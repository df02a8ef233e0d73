//! The built binary, against real git, SQLite and processes. Only the agents are scripts.
#![allow(clippy::unwrap_used)]

mod attach;
mod checkouts;
mod cleanup;
mod config;
mod fail_points;
mod flow;
mod host;
mod input;
mod landing;
mod messages;
mod money;
mod notifications;
mod processes;
mod queue;
mod recovery;
mod sandboxing;
mod store;
mod terminal;
mod trust;
mod workspaces;

use inspan_testkit::Sandbox;

fn sandbox() -> Sandbox {
    Sandbox::new(env!("CARGO_BIN_EXE_inspan"))
}
