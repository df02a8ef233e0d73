//! What inspan's processes say to each other. Fields and variants are only ever added, and
//! readers ignore those that they do not know.

pub mod api;
pub mod board;
pub mod host;
pub mod import;
pub mod preview;
pub mod trace;
pub mod view;
