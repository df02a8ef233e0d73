//! The user's own proxy, to which connections are passed on.
//!
//! hyper-util's matcher is not used. It knows no ports in `NO_PROXY`, and ignores a proxy that it cannot
//! parse, so that a connection would go around it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use inspan_core::Environment;
use inspan_core::sandbox::NetworkHost;
use percent_encoding::percent_decode_str;

use super::{TOOL_VARIABLES, host_of, package_registries};

pub(super) struct UpstreamProxySettings {
    http: Option<String>,
    https: Option<String>,
    /// The entries of `NO_PROXY`.
    direct: Vec<String>,
    /// Whether a package manager has a proxy setting of its own.
    pub(super) is_in_tool_settings: bool,
}

pub(super) struct Upstream {
    pub(super) host: NetworkHost,
    /// A whole header line, or nothing.
    pub(super) authorization: String,
}

impl UpstreamProxySettings {
    pub(super) fn of(environment: &Environment) -> Self {
        let get = |name: &str| {
            let mut spellings = [name.to_ascii_lowercase(), name.to_ascii_uppercase()].into_iter();
            spellings.find_map(|name| Some(environment.path(&name)?.to_str()?.to_owned()))
        };
        let of_tool = TOOL_VARIABLES
            .into_iter()
            .find_map(get)
            .or_else(|| package_registries::proxy_in_settings(environment));
        let any = get("all_proxy").or_else(|| of_tool.clone());
        let direct = get("no_proxy").unwrap_or_default().to_ascii_lowercase();
        Self {
            http: get("http_proxy").or_else(|| any.clone()),
            https: get("https_proxy").or(any),
            direct: direct
                .split([',', ' '])
                .filter(|entry| !entry.is_empty())
                .map(str::to_owned)
                .collect(),
            is_in_tool_settings: of_tool.is_some(),
        }
    }

    pub(super) fn are_all_http(&self) -> bool {
        self.http.iter().chain(&self.https).all(|url| parse(url).is_some())
    }

    /// `Err` if the proxy for it is of a kind that inspan cannot speak to.
    pub(super) fn for_target(
        &self,
        target: &NetworkHost,
        is_tunnel: bool,
    ) -> Result<Option<Upstream>, &'static str> {
        let is_direct = |entry: &String| {
            let entry = entry.trim_start_matches(['*', '.']);
            let is_within = |name: &str| name == entry || name.ends_with(&format!(".{entry}"));
            entry.is_empty() || is_within(&target.name) || is_within(&target.to_string())
        };
        let url = if is_tunnel { &self.https } else { &self.http };
        let url = url.as_ref().filter(|_| !target.is_local() && !self.direct.iter().any(is_direct));
        url.map(|url| parse(url).ok_or("the sandbox can use only an http:// proxy")).transpose()
    }
}

fn parse(url: &str) -> Option<Upstream> {
    let rest = match url.split_once("://") {
        Some(("http", rest)) => rest,
        Some(_) => return None,
        None => url,
    };
    let login =
        rest.rsplit_once('@').map(|(login, _)| percent_decode_str(login).collect::<Vec<u8>>());
    Some(Upstream {
        host: host_of(&format!("http://{rest}"))?,
        authorization: login
            .map(|login| format!("Proxy-Authorization: Basic {}\r\n", STANDARD.encode(login)))
            .unwrap_or_default(),
    })
}
