//! Runs: starting an agent's turn, following a run's journal, and what follows when it has ended.

mod end;
pub(crate) mod journal;
pub(crate) mod remote_workers;
pub(crate) mod start_turn;
