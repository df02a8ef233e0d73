//! inspan's data model and its planner.
//!
//! This crate does no I/O and reads no clock: [`plan`] maps a [`World`], an [`Input`] and the time
//! to the next world. What must be done next is part of that world, as each task's [`Activity`],
//! so running live and recovering from a crash are the same thing.
//!
//! Imports point one way: `planner` → `input` → `world` → `task` → the state of each subject
//! (`workspace`, `run`, `landing`, `review`, `forge`, `delegation`, ...) → `text`, `id` and the
//! other basics. A subject's rules and wording are in the planner's folder of the same name.

mod agent;
pub mod allow;
mod ask;
mod budget;
mod check;
mod commit_message;
mod delegation;
mod environment;
mod error;
mod event;
mod evidence;
mod flow;
mod forge;
mod goal;
mod grant;
mod history;
mod id;
mod import;
mod input;
mod job;
mod landing;
pub mod limits;
mod planner;
pub mod prompt;
mod quota;
mod review;
mod run;
pub mod sandbox;
mod schedule;
mod script;
pub mod secrets;
mod spec;
mod task;
pub mod text;
mod time;
mod trace;
mod words;
mod workspace;
mod world;

pub use agent::*;
pub use allow::MCP_SERVER;
pub use ask::*;
pub use budget::*;
pub use check::*;
pub use commit_message::*;
pub use delegation::*;
pub use environment::*;
pub use error::*;
pub use event::*;
pub use evidence::*;
pub use flow::*;
pub use forge::*;
pub use goal::*;
pub use grant::*;
pub use history::*;
pub use id::*;
pub use import::*;
pub use input::*;
pub use job::*;
pub use landing::*;
pub use planner::{Plan, describe_round, plan};
pub use quota::*;
pub use review::*;
pub use run::*;
pub use schedule::*;
pub use script::*;
pub use secrets::hidden;
pub use spec::*;
pub use task::*;
pub use trace::*;
pub use workspace::*;
pub use world::*;
