//! inspan's data model and its planner.
//!
//! This crate does no I/O and reads no clock: [`plan`] maps a [`World`], a [`planner_input::PlannerInput`] and
//! the time to the next world. What must be done next is part of that world, as each task's [`task::Activity`],
//! so running live and recovering from a crash are the same thing.
//!
//! Imports point one way: `planner` → `planner_input` → `world` → `task` → the state of each subject
//! (`workspace`, `run`, `landing`, `review`, `forge`, `delegation`, ...) → `text`, `id` and the
//! other basics. A subject's rules and wording are in its folder under `planner`.

pub mod agent;
pub mod allow_rules;
pub mod ask;
pub mod budget;
pub mod check;
pub mod commit_message;
mod cow_arc;
pub mod delegation;
mod environment;
mod error;
pub mod event;
pub mod evidence;
pub mod flow;
pub mod forge;
pub mod goal;
mod id;
pub mod import;
pub mod input_limits;
pub mod job;
pub mod landing;
pub mod permission_grant;
mod planner;
pub mod planner_input;
pub mod prompt;
pub mod quota;
pub mod review;
pub mod run;
pub mod sandbox;
pub mod schedule;
pub mod secret_detection;
pub mod spec;
mod string_enum;
pub mod task;
pub mod text;
mod time;
pub mod trace;
pub mod turn_revisions;
pub mod workspace;
pub mod workspace_script;
pub mod world;

// What nearly every other module needs. All else is imported from its subject.
pub use cow_arc::CowArc;
pub use environment::*;
pub use error::*;
pub use id::*;
pub use planner::{Plan, describe_round, plan};
pub use task::Task;
pub use world::World;
