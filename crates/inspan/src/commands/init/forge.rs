//! Seeing whether a repository is on a forge.

use std::sync::mpsc;
use std::time::Duration;

use inspan_config::Config;
use inspan_core::{Environment, ForgeKind};
use inspan_forge::{Address, Http};
use inspan_git::Repo;
use serde_json::Value;

const PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct Seen {
    pub(super) host: String,
    pub(super) kind: ForgeKind,
    /// Whether inspan would use it with no further word in the config.
    pub(super) is_known: bool,
}

pub(super) fn look(repo: &Repo, config: &Config, environment: &Environment) -> Option<Seen> {
    let remote =
        config.remote(&repo.path).map(str::to_owned).or_else(|| repo.usual_remote().ok()?)?;
    let addresses: Vec<Address> =
        repo.remote_urls(&remote).ok()?.iter().filter_map(|it| Address::parse(it)).collect();
    let gh_host = environment.get("GH_HOST").and_then(|host| host.to_str());
    let known = addresses
        .iter()
        .find_map(|it| Some((it.host.clone(), config.forge(&it.host, gh_host)?.kind)));
    if let Some((host, kind)) = known {
        return Some(Seen { host, kind, is_known: true });
    }
    let Address { host, root, .. } = addresses.into_iter().next()?;
    let (sender, answer) = mpsc::channel();
    std::thread::spawn(move || sender.send(probe(&root)));
    Some(Seen { host, kind: answer.recv_timeout(PATIENCE).ok()??, is_known: false })
}

/// Asks with no token.
fn probe(root: &str) -> Option<ForgeKind> {
    let signs = [
        ("/api/forgejo/v1/version", "version", ForgeKind::Forgejo),
        ("/api/v1/version", "version", ForgeKind::Gitea),
        ("/api/v3/meta", "verifiable_password_authentication", ForgeKind::GitHub),
    ];
    let http = Http::new(root, None, None);
    let answers =
        |route, field: &str| http.get::<Value>(route).is_ok_and(|it| !it[field].is_null());
    signs.into_iter().find_map(|(route, field, kind)| answers(route, field).then_some(kind))
}
