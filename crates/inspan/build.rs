//! Chooses how the binary is linked on Linux. Release builds are position-independent.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name| env::var(name).unwrap_or_default();
    let target = variable("TARGET");
    if variable("PROFILE") == "debug" && target.ends_with("-linux-gnu") {
        // The tests start it all the time, and the loader would have to rewrite its many pointers.
        println!("cargo::rustc-link-arg-bins=-no-pie");
    } else if variable("RUSTC_LINKER").contains("zigcc") && target.ends_with("-linux-musl") {
        // Zig, which links the release archives, ignores rustc's `-static-pie`.
        println!("cargo::rustc-link-arg-bins=-pie");
    }
}
