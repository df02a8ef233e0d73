//! Reaching other machines, and running tasks on them. The three modules do not use each other:
//! the daemon puts them together.

pub mod nomad;
pub mod relay;
pub mod worker;
