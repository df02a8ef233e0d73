//! Each target gives any bytes to some of inspan's parsers, and panics if they misbehave.
//!
//! `seeds/TARGET` has the inputs that fuzzing starts from. Those whose names start with `found-`
//! once made it panic.

mod adapters;
mod evidence;
mod flows;
mod frames;
mod imports;
mod options;
mod output;
mod repository;

use std::fmt::Debug;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub type Target = fn(&[u8]);

pub const TARGETS: [(&str, Target); 8] = [
    ("adapters", adapters::run),
    ("evidence", evidence::run),
    ("flows", flows::run),
    ("frames", frames::run),
    ("imports", imports::run),
    ("options", options::run),
    ("output", output::run),
    ("repository", repository::run),
];

fn assert_round_trips<T: Serialize + DeserializeOwned + Debug>(frame: &T) {
    let line = inspan_protocol::host::line(frame);
    assert_eq!(line.find('\n'), Some(line.len() - 1));
    assert!(serde_json::from_str::<T>(&line).is_ok(), "{frame:?} is written as {line}");
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_seed_and_every_finding_passes() {
        for (name, target) in super::TARGETS {
            let seeds = std::fs::read_dir(format!("{}/seeds/{name}", env!("CARGO_MANIFEST_DIR")));
            for seed in seeds.unwrap().map(|entry| entry.unwrap().path()) {
                println!("{}", seed.display());
                target(&std::fs::read(seed).unwrap());
            }
        }
    }
}
