//! The built binary, against real git, SQLite and processes. Only the agents are scripts.
#![allow(clippy::unwrap_used)]

mod attach;
mod baseline;
mod batch;
mod board;
mod checkouts;
mod cleanup;
mod code;
mod config;
mod delegation;
mod demo;
mod dependencies;
mod diffs;
mod fail_points;
mod families;
mod fixtures;
mod flows;
mod forks;
mod homes;
mod host;
mod import;
mod input;
mod landing;
mod leads;
mod merge_queue;
mod messages;
mod mishaps;
mod money;
mod notes;
mod notifications;
mod processes;
mod queue;
mod recovery;
mod review;
mod run;
mod sandboxing;
mod schedules;
mod setup;
mod spares;
mod sparse;
mod stacks;
mod store;
mod terminal_board;
mod trace;
mod trial;
mod trust;
mod web;
mod workspaces;

use inspan_testkit::Sandbox;

fn sandbox() -> Sandbox {
    Sandbox::new(env!("CARGO_BIN_EXE_inspan"))
}
