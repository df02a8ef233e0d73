//! What inspan knows and how it decides.
//!
//! This crate does no I/O and reads no clock: [`plan`] maps a [`World`], an [`Input`] and the time
//! to the next world. What must be done next is part of that world, as each task's [`Activity`],
//! so running live and recovering from a crash are the same thing.

mod agent;
pub mod allow;
mod ask;
mod budget;
mod environment;
mod event;
mod flow;
mod id;
mod import;
mod input;
mod job;
pub mod limits;
mod mail;
mod order;
mod outside;
mod planner;
mod pool;
mod progress;
pub mod prompt;
mod pull;
mod queue;
mod refusal;
mod review;
mod run;
pub mod sandbox;
mod schedule;
pub mod secrets;
mod setup;
mod span;
mod task;
mod team;
pub mod text;
mod workspace;
mod world;

pub use agent::*;
pub use ask::*;
pub use budget::*;
pub use environment::*;
pub use event::*;
pub use flow::*;
pub use id::*;
pub use import::*;
pub use input::*;
pub use job::*;
pub use mail::*;
pub use order::*;
pub use outside::*;
pub use planner::{Plan, plan};
pub use pool::*;
pub use progress::*;
pub use pull::*;
pub use queue::*;
pub use refusal::*;
pub use review::*;
pub use run::*;
pub use schedule::*;
pub use secrets::hidden;
pub use setup::*;
pub use span::*;
pub use task::*;
pub use team::*;
pub use workspace::*;
pub use world::*;

/// Defines an enum of plain words, spelled the same in JSON, config, flags and messages.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            pub const WORDS: &'static [&'static str] = &[$($word),+];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word,)+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(word: &str) -> Result<Self, String> {
                match word {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(format!("expected one of: {}", Self::WORDS.join(", "))),
                }
            }
        }
    };
}
pub(crate) use words;
