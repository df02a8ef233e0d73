//! Detects whether a repository is on a forge.

use inspan_config::Config;
use inspan_core::Environment;
use inspan_forge::DetectedForge;
use inspan_git::Repo;

pub(super) fn detect(
    repo: &Repo,
    config: &Config,
    environment: &Environment,
) -> Option<DetectedForge> {
    let remote =
        config.remote(&repo.path).map(str::to_owned).or_else(|| repo.usual_remote().ok()?)?;
    inspan_forge::detect(&repo.remote_urls(&remote).ok()?, &config.forge_settings(), environment)
}
