//! Runs the targets of `fuzz/` under libFuzzer, on stable Rust.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use clap::ValueEnum;
use inspan_sys::files;

use crate::{cargo, host, root, succeed, target_dir};

const COVERAGE: &str = "-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares";

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Target {
    Adapters,
    Evidence,
    Flows,
    Frames,
    Imports,
    Options,
    Output,
    Repository,
}

impl Target {
    /// Its name, and the crates whose string literals make its dictionary.
    fn names(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::Adapters => ("adapters", &["agents"]),
            Self::Evidence => ("evidence", &["evidence"]),
            Self::Flows => ("flows", &["config"]),
            Self::Frames => ("frames", &["protocol"]),
            Self::Imports => ("imports", &["import"]),
            Self::Options => ("options", &["core"]),
            Self::Output => ("output", &["evidence"]),
            Self::Repository => ("repository", &["forge", "setup"]),
        }
    }
}

pub(crate) fn run(targets: &[Target], seconds: u32) -> Result<()> {
    // With a target named, build scripts are left without the flags.
    let dir = target_dir().join("fuzz");
    let host = host()?;
    let mut build = cargo();
    build.args(["build", "--locked", "--profile=fuzz", "-p=inspan-fuzz", "--features=engine"]);
    build.args(["--target", &host, "--target-dir"]).arg(&dir).env("RUSTFLAGS", COVERAGE);
    succeed(&mut build, "the build failed")?;

    for target in if targets.is_empty() { Target::value_variants() } else { targets } {
        let (name, crates) = target.names();
        let corpus = dir.join(name);
        let seeds = root().join("fuzz/seeds").join(name);
        fs::create_dir_all(&corpus)?;
        let words = corpus.with_extension("dict");
        fs::write(&words, dictionary(crates))?;
        let mut fuzzer = Command::new(dir.join(&host).join("fuzz/fuzz"));
        fuzzer.env_clear().env("FUZZ_TARGET", name).env("RUST_BACKTRACE", "1");
        if Path::new("/dev/shm").is_dir() {
            fuzzer.env("TMPDIR", "/dev/shm");
        }
        fuzzer.args([
            "-timeout=10",
            "-max_len=16384",
            "-verbosity=0",
            "-print_funcs=0",
            "-print_final_stats=1",
        ]);
        fuzzer.arg(format!("-max_total_time={seconds}")).arg(format!("-dict={}", words.display()));
        fuzzer.arg(format!("-artifact_prefix={}/found-", seeds.display())).args([&corpus, &seeds]);
        println!("Fuzzing {name} for {seconds} s");
        succeed(&mut fuzzer, &format!("{name} failed; the input is in {}", seeds.display()))?;
    }
    Ok(())
}

/// The words that the source has in quotes, and the numbers at which sums overflow.
fn dictionary(crates: &[&str]) -> String {
    let mut words = BTreeSet::from([u64::MAX.to_string(), i64::MIN.to_string(), "1e308".into()]);
    let mut paths: Vec<PathBuf> =
        crates.iter().map(|name| root().join("crates").join(name).join("src")).collect();
    while let Some(path) = paths.pop() {
        paths.extend(files::children(&path));
        let is_word = |text: &&str| {
            (1..40).contains(&text.len())
                && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_/-.".contains(&byte))
        };
        let source = fs::read_to_string(path).unwrap_or_default();
        words.extend(source.split('"').filter(is_word).map(str::to_owned));
    }
    words.iter().map(|word| format!("\"{word}\"\n")).collect()
}
