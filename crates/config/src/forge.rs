//! The forges that the user has named. A token goes to no other host.

use inspan_core::ForgeKind;

use crate::table::Table;
use crate::value::Url;
use crate::{Config, ConfigError};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Forge {
    pub kind: ForgeKind,
    /// Of its pages, if a remote's address does not tell.
    pub url: Option<String>,
    /// Of its API, if that is not in the usual place.
    pub api: Option<String>,
    /// The variable that holds its token, in place of the usual ones.
    pub token_env: Option<String>,
}

impl Forge {
    pub(crate) fn read(host: &str, table: &mut Table) -> Result<(String, Self), ConfigError> {
        let mut url =
            |key| table.get(key).map(|url| url.map(|Url(it)| it.trim_end_matches('/').to_owned()));
        let (url, api, kind, token_env) =
            (url("url")?, url("api")?, table.get("kind")?, table.get("token_env")?);
        table.refuse_unknown()?;
        if host.contains('/') {
            return Err(table.fault(
                "",
                format!("`{host}` is not a host"),
                "leave out the scheme and the path",
            ));
        }
        let kind = kind.ok_or_else(|| {
            let remedy = format!("add `kind`, one of: {}", ForgeKind::WORDS.join(", "));
            table.fault("", format!("the forge `{host}` has no kind"), &remedy)
        })?;
        Ok((host.to_ascii_lowercase(), Self { kind, url, api, token_env }))
    }
}

impl Config {
    /// `gh_host` is the value of `GH_HOST`.
    pub fn forge(&self, host: &str, gh_host: Option<&str>) -> Option<Forge> {
        let serves = |forge: &&Forge| {
            forge.url.as_ref().is_some_and(|it| it.split('/').nth(2) == Some(host))
        };
        let named = self.forges.get(host).or_else(|| self.forges.values().find(serves));
        let is_github =
            host == "github.com" || gh_host.is_some_and(|it| it.eq_ignore_ascii_case(host));
        let usual = is_github.then_some(Forge {
            kind: ForgeKind::GitHub,
            url: None,
            api: None,
            token_env: None,
        });
        named.cloned().or(usual)
    }
}
