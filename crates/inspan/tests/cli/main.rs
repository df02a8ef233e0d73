//! The built binary, against real git, SQLite and processes. Only the agents are scripts.
#![allow(clippy::unwrap_used)]

mod agents;
mod attach;
mod batch;
mod board;
mod brief;
mod budgets;
mod checkouts;
mod clean_check;
mod cleanup;
mod commit_messages;
mod config;
mod default_flow;
mod delegation;
mod demo;
mod dependencies;
mod diffs;
mod disturbed_worktrees;
mod docs;
mod evidence;
mod fail_points;
mod failing_base;
mod fixtures;
mod flows;
mod forks;
mod goals;
mod homes;
mod host;
mod import;
mod init_trial;
mod input;
mod landing;
mod leads;
mod merge_queue;
mod messages;
mod notes;
mod notifications;
mod previews;
mod processes;
mod queue;
mod real_repositories;
mod recovery;
mod review;
mod run;
mod sandboxing;
mod schedules;
mod setup;
mod spares;
mod sparse;
mod stacks;
mod stash;
mod store;
mod stress;
mod submodules;
mod task_trees;
mod terminal_board;
mod trace;
mod trust;
mod turns;
mod web;
mod workspaces;

use inspan_testkit::TestHome;

fn test_home() -> TestHome {
    TestHome::new(env!("CARGO_BIN_EXE_inspan"))
}
