//! The way out of a sandbox: a proxy that decides by host name, and runs in the sandbox's owner.

mod allowed_hosts;
mod package_registries;
mod proxy;
mod upstream_proxy;

use inspan_core::sandbox::NetworkHost;

pub(crate) use self::proxy::Proxy;

const PROXY_VARIABLES: [&str; 6] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "http_proxy",
    "https_proxy",
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
];
/// These beat a proxy that is named in the tool's own settings file.
const TOOL_VARIABLES: [&str; 4] =
    ["CARGO_HTTP_PROXY", "PIP_PROXY", "npm_config_https_proxy", "npm_config_proxy"];

/// The variables that send commands to the proxy.
pub(crate) fn variables(
    port: u16,
    overrides_tools: bool,
) -> impl Iterator<Item = (&'static str, String)> {
    let names = PROXY_VARIABLES
        .into_iter()
        .chain(TOOL_VARIABLES.into_iter().filter(move |_| overrides_tools));
    let direct = ["NO_PROXY", "no_proxy"].map(|name| (name, "localhost,127.0.0.1,::1".to_owned()));
    names.map(move |name| (name, format!("http://127.0.0.1:{port}"))).chain(direct)
}

pub(crate) fn names_proxy(name: &str) -> bool {
    let mut names = PROXY_VARIABLES.iter().chain(&TOOL_VARIABLES).chain(&["ALL_PROXY"]);
    names.any(|known| known.eq_ignore_ascii_case(name))
}

/// The host of an HTTP or HTTPS address, with its port.
fn host_of(url: &str) -> Option<NetworkHost> {
    let (scheme, rest) = url.split_once("://")?;
    let usual = match scheme.rsplit(|c: char| !c.is_ascii_alphabetic()).next()? {
        "http" => 80,
        "https" => 443,
        _ => return None,
    };
    let authority = rest.split(['/', '?', '#']).next()?;
    let host =
        NetworkHost::parse(authority.rsplit('@').next()?).filter(|host| !host.has_wildcard())?;
    Some(NetworkHost { port: host.port.or(Some(usual)), ..host })
}

fn hosts_in(text: &str) -> impl Iterator<Item = NetworkHost> {
    text.split(|c: char| c.is_whitespace() || "\"',|".contains(c)).filter_map(host_of)
}
