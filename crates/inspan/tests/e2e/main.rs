//! inspan with real agent CLIs, against a scripted model. `cargo xtask e2e` runs these, in a
//! network namespace that has only loopback.
#![allow(clippy::unwrap_used)]

mod background;
mod boards;
mod claude;
mod confined;
mod conformance;
mod delegation;
mod doubles;
mod gitea;
mod import;
mod interfaces;
mod large_files;
mod packages;
mod page;
mod pools;
mod project;
mod real_projects;
mod review;
mod rig;
mod window;

use inspan_testkit::Sandbox;

fn sandbox() -> Sandbox {
    Sandbox::new(env!("CARGO_BIN_EXE_inspan"))
}
