//! Links the program at a fixed address on Linux.
//!
//! Otherwise the loader rewrites its tables of pointers in every process: 0.7 MiB that hosts cannot
//! share, and a third of the time of a quick command. Stacks, heaps and libraries are still placed
//! at random.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
