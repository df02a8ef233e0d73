//! Fetching three real projects and their dependencies, and running real agents on them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use base64::prelude::*;
use inspan_sys::files;
use inspan_testkit::public_projects::{JAVASCRIPT, PYTHON, Project, RUST, VARIABLE};
use inspan_testkit::registry_mirror::RegistryMirror;
use serde_json::{Value, json};

use crate::pinned_programs::ProgramSet;
use crate::{e2e, output, succeed};

/// The linter that the scripted agent expects on the user's `PATH`.
const RUFF: &str = "ruff==0.6.9";

pub(crate) fn run(filter: Option<String>) -> Result<()> {
    let Some(mut sealed) = e2e::sealed_with_programs(ProgramSet::Agents)? else { return Ok(()) };
    sealed.env(VARIABLE, fetch()?).arg(crate::build("test", "e2e")?);
    sealed.args(["--ignored", "--test-threads=1", "--nocapture"]);
    sealed.arg(format!("real_projects::{}", filter.unwrap_or_default()));
    succeed(&mut sealed, "the tasks on real projects did not end as they should")
}

/// Fetches the projects once, with the ordinary clients and this machine's settings for them.
pub(crate) fn fetch() -> Result<PathBuf> {
    let dir = files::resolve(&crate::target_dir().join("projects"));
    let packages =
        [PYTHON, JAVASCRIPT, RUST].map(|Project { name, version, .. }| format!("{name} {version}"));
    let stamp = dir.join("fetched");
    let wanted = format!("{packages:?} {RUFF}");
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&wanted) {
        files::remove(&dir)?;
        // Outside this repository, whose own manifests the clients would find.
        let scratch = tempfile::tempdir()?;
        let mirror = RegistryMirror(dir.join("mirror"));
        fetch_python(&dir, scratch.path(), &mirror)?;
        fetch_javascript(&dir, scratch.path(), &mirror)?;
        fetch_rust(&dir, scratch.path(), &mirror)?;
        fs::write(stamp, wanted)?;
    }
    Ok(dir)
}

fn unpack(archive: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    let mut tar = Command::new("tar");
    tar.args(["--no-same-owner", "--strip-components=1", "-xzf"]).arg(archive).arg("-C").arg(to);
    output(&mut tar).map(drop)
}

fn fetch_python(dir: &Path, scratch: &Path, mirror: &RegistryMirror) -> Result<()> {
    let Project { name, version, .. } = PYTHON;
    let pip = |args: &[&str], to: &Path| {
        output(Command::new("python3").args(["-m", "pip"]).args(args).arg(to).current_dir(scratch))
    };
    pip(
        &["download", "--no-deps", "--no-binary", name, &format!("{name}=={version}"), "--dest"],
        scratch,
    )?;
    unpack(&scratch.join(format!("{name}-{version}.tar.gz")), &dir.join(name))?;
    let requirements = dir.join(name).join("requirements/dev.txt").display().to_string();
    pip(&["wheel", "flit_core<4", "-r", &requirements, "--wheel-dir"], &mirror.wheels())?;
    pip(&["install", RUFF, "--target"], &dir.join("tools")).map(drop)
}

/// A lock file lists all that the project needs, and npm's cache has each by its hash.
fn fetch_javascript(dir: &Path, scratch: &Path, mirror: &RegistryMirror) -> Result<()> {
    let Project { name, version, .. } = JAVASCRIPT;
    let copy = scratch.join(name);
    let cache = scratch.join("npm-cache");
    let npm = |args: &[&str], dir: &Path| {
        output(Command::new("npm").args(args).arg("--cache").arg(&cache).current_dir(dir))
    };
    let tarball =
        scratch.join(npm(&["pack", "--silent", &format!("{name}@{version}")], scratch)?.trim());
    unpack(&tarball, &dir.join(name))?;
    unpack(&tarball, &copy)?;
    npm(&["install", "--ignore-scripts", "--no-audit", "--package-lock"], &copy)?;
    let lock: Value = serde_json::from_slice(&fs::read(copy.join("package-lock.json"))?)?;
    for (path, entry) in lock["packages"].as_object().context("the lock file has no packages")? {
        let Some(hash) = entry["integrity"].as_str().and_then(|text| text.strip_prefix("sha512-"))
        else {
            continue;
        };
        let hex: String =
            BASE64_STANDARD.decode(hash)?.iter().map(|byte| format!("{byte:02x}")).collect();
        let cached = cache
            .join("_cacache/content-v2/sha512")
            .join(&hex[..2])
            .join(&hex[2..4])
            .join(&hex[4..]);
        // Packages for other platforms were not installed.
        if let Ok(manifest) = fs::read(copy.join(path).join("package.json")) {
            mirror.add_npm_package(serde_json::from_slice(&manifest)?, &cached);
        }
    }
    Ok(())
}

/// A cargo home of its own ends up with just the crates that the project needs.
fn fetch_rust(dir: &Path, scratch: &Path, mirror: &RegistryMirror) -> Result<()> {
    let Project { name, version, .. } = RUST;
    let home = scratch.join("cargo-home");
    let copy = scratch.join(name);
    fs::create_dir(&home)?;
    let users = std::env::var_os("CARGO_HOME").map(PathBuf::from);
    let users = users.or_else(|| Some(std::env::home_dir()?.join(".cargo"))).unwrap_or_default();
    if let Ok(settings) = fs::read(users.join("config.toml")) {
        fs::write(home.join("config.toml"), settings)?;
    }
    let cargo = |args: &[&str], dir: &Path| {
        output(crate::cargo().args(args).env("CARGO_HOME", &home).current_dir(dir))
    };
    let in_registries = |kind: &str| files::children(&home.join("registry").join(kind));
    let archive = |name: &str, version: &str| {
        let mut paths =
            in_registries("cache").map(|dir| dir.join(format!("{name}-{version}.crate")));
        paths.find(|path| path.exists()).with_context(|| format!("cargo did not fetch {name}"))
    };
    cargo(&["info", &format!("{name}@{version}")], scratch)?;
    unpack(&archive(name, version)?, &dir.join(name))?;
    unpack(&archive(name, version)?, &copy)?;
    cargo(&["fetch"], &copy)?;
    let metadata: Value =
        serde_json::from_str(&cargo(&["metadata", "--format-version=1"], &copy)?)?;
    let packages = metadata["packages"].as_array().context("cargo listed no packages")?;
    for package in packages.iter().filter(|package| !package["source"].is_null()) {
        let [name, version] =
            ["name", "version"].map(|key| package[key].as_str().unwrap_or_default());
        mirror.add_crate(index_entry(package), &archive(name, version)?);
    }
    Ok(())
}

/// Builds a line of cargo's index from what `cargo metadata` says of a package.
fn index_entry(package: &Value) -> Value {
    let dependency = |stated: &Value| {
        let is_renamed = stated["rename"].is_string();
        json!({
            "name": stated[if is_renamed { "rename" } else { "name" }],
            "package": is_renamed.then(|| &stated["name"]),
            "req": stated["req"], "features": stated["features"], "optional": stated["optional"],
            "default_features": stated["uses_default_features"], "target": stated["target"],
            "kind": stated["kind"].as_str().unwrap_or("normal"),
        })
    };
    let dependencies: Vec<Value> =
        package["dependencies"].as_array().into_iter().flatten().map(dependency).collect();
    json!({
        "name": package["name"], "vers": package["version"], "deps": dependencies,
        "features": package["features"], "links": package["links"], "yanked": false,
    })
}
