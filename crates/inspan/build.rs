//! Links debug builds at a fixed address on Linux. Release builds are position-independent.
//!
//! A debug build has 300,000 pointers for the loader to rewrite, and the tests start it all the time.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_debug = env::var("PROFILE").is_ok_and(|profile| profile == "debug");
    if is_debug && env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
