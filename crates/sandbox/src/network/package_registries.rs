//! Finding the package registries that a project uses. No host is built in.

use std::collections::BTreeSet;
use std::fs;

use inspan_core::Environment;
use inspan_core::sandbox::{NetworkHost, SandboxWorktree};
use inspan_git::Git;

use super::hosts_in;
use crate::known_credentials;

/// For each kind of lock file, how a line that says where a package comes from starts. Other
/// addresses in them, such as those for funding, are no registries.
const LOCK_FILES: [(&str, &[&str]); 13] = [
    // Yarn's own lock file names no host.
    (".yarnrc.yml", &["npmRegistryServer:"]),
    (".npmrc", &["registry", "@"]),
    ("package-lock.json", &["\"resolved\":"]),
    ("npm-shrinkwrap.json", &["\"resolved\":"]),
    ("yarn.lock", &["resolved "]),
    ("pnpm-lock.yaml", &["resolution:"]),
    ("bun.lock", &["\""]),
    ("uv.lock", &["source =", "sdist =", "{ url ="]),
    ("poetry.lock", &["url ="]),
    ("Pipfile.lock", &["\"url\":"]),
    ("requirements*.txt", &["-i ", "--index-url", "--extra-index-url", "-f ", "--find-links"]),
    // `registry+` names the old git index of the default registry, which cargo does not fetch.
    ("Cargo.lock", &["source = \"git+", "source = \"sparse+"]),
    ("Gemfile.lock", &["remote:"]),
];

/// From the user's own variables and files, so they count as named by the user.
pub(super) fn in_settings(environment: &Environment) -> BTreeSet<NetworkHost> {
    let variables = environment.iter().filter(|(name, _)| known_credentials::names_registry(name));
    let mut hosts: BTreeSet<NetworkHost> =
        variables.filter_map(|(_, value)| value.to_str()).flat_map(hosts_in).collect();
    for (key, value) in settings(environment) {
        if !is_proxy_key(&key) {
            hosts.extend(hosts_in(&value).chain(hosts_in(&key)));
        }
    }
    hosts
}

/// The first proxy that a package manager's settings file names.
pub(super) fn proxy_in_settings(environment: &Environment) -> Option<String> {
    let mut settings = settings(environment).into_iter();
    let (_, value) = settings.find(|(key, value)| is_proxy_key(key) && value.contains(':'))?;
    Some(value.trim().trim_matches(['"', '\'']).to_owned())
}

fn is_proxy_key(key: &str) -> bool {
    let key = key.trim().to_ascii_lowercase().replace(['-', '_'], "");
    ["proxy", "httpproxy", "httpsproxy", "http.proxy"].contains(&key.as_str())
}

/// Each line of the package managers' files, split after its key. A line with none is all key.
fn settings(environment: &Environment) -> Vec<(String, String)> {
    let files = known_credentials::package_settings(environment)
        .into_iter()
        .filter_map(|file| fs::read(file.path).ok());
    let mut pairs = Vec::new();
    for bytes in files {
        let text = String::from_utf8_lossy(&bytes);
        for line in text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])) {
            let (key, value) =
                line.split_once('=').or_else(|| line.split_once(": ")).unwrap_or((line, ""));
            pairs.push((key.to_owned(), value.to_owned()));
        }
    }
    pairs
}

/// As the base has them, so that an agent cannot add a host by editing one.
pub(super) fn in_lock_files(
    repo: &SandboxWorktree,
    environment: &Environment,
) -> BTreeSet<NetworkHost> {
    let names = LOCK_FILES.map(|(name, _)| name);
    let git = Git::new(environment.clone());
    let lines =
        git.bare_at(&repo.git_dir).lines_with("://", &repo.base, &names).unwrap_or_default();
    lines
        .iter()
        .filter(|(path, line)| is_source(path, line))
        .flat_map(|(_, line)| hosts_in(line))
        .collect()
}

fn is_source(path: &str, line: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let kinds = LOCK_FILES
        .iter()
        .filter(|(pattern, _)| name.starts_with(pattern.split('*').next().unwrap_or(pattern)));
    kinds
        .flat_map(|(_, starts)| *starts)
        .any(|start| line.trim_start_matches(['\u{feff}', ' ', '\t']).starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_lines_that_say_where_a_package_comes_from_name_a_host() {
        let lines = [
            (
                "web/package-lock.json",
                r#"  "resolved": "https://npm.example/a.tgz","#,
                "npm.example:443",
            ),
            ("package-lock.json", r#"  "url": "https://funding.example/a""#, ""),
            (
                "Cargo.lock",
                r#"source = "sparse+http://crates.example:81/index/""#,
                "crates.example:81",
            ),
            ("Cargo.lock", r#"source = "registry+https://forge.example/index""#, ""),
            (
                "uv.lock",
                r#"    { url = "https://files.example/a.whl", size = 1 },"#,
                "files.example:443",
            ),
            (
                "requirements-dev.txt",
                "--index-url=https://me:pw@py.example/simple\r",
                "py.example:443",
            ),
            (".npmrc", "@mine:registry=https://npm.example/", "npm.example:443"),
            (".yarnrc.yml", "httpProxy: http://proxy.example", ""),
            ("requirements.txt", "# see https://blog.example", ""),
        ];
        for (path, line, expected) in lines {
            let hosts = hosts_in(line).filter(|_| is_source(path, line));
            assert_eq!(hosts.map(|host| host.to_string()).collect::<String>(), expected, "{line}");
        }
    }
}
