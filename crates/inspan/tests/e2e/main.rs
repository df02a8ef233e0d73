//! inspan with real agent CLIs, against a scripted model. `cargo xtask e2e` runs these, in a
//! network namespace that has only loopback.
#![allow(clippy::unwrap_used)]

mod agent_fixture;
mod background;
mod boards;
mod claude;
mod confined;
mod conformance;
mod delegation;
mod dishonest;
mod encrypted;
mod follow_ups;
mod full_disk;
mod gitea;
mod import;
mod interactive;
mod large_files;
mod managed_settings;
mod morning;
mod ntfy;
mod packages;
mod partial_network;
mod pools;
mod quota;
mod real_projects;
mod repo_instructions;
mod review;
mod services;
mod telegram;
mod tmux;
mod web_page;

use inspan_testkit::TestHome;

fn test_home() -> TestHome {
    TestHome::new(env!("CARGO_BIN_EXE_inspan"))
}
