//! The forges that the user has named. A token goes to no other host.

use inspan_forge::{FORGES, ForgeKind, ForgeSettings, Settings};

use crate::table::Table;
use crate::value::Url;
use crate::{Config, ConfigError};

pub(crate) fn kind_names() -> Vec<&'static str> {
    FORGES.iter().map(|kind| kind.name).collect()
}

pub(crate) fn kind_named(name: &str) -> Option<ForgeKind> {
    FORGES.iter().copied().find(|kind| kind.name == name)
}

pub(crate) fn read(host: &str, table: &mut Table) -> Result<(String, ForgeSettings), ConfigError> {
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
        let remedy = format!("add `kind`, one of: {}", kind_names().join(", "));
        table.fault("", format!("the forge `{host}` has no kind"), &remedy)
    })?;
    Ok((host.to_ascii_lowercase(), ForgeSettings { kind, url, api, token_env }))
}

impl Config {
    pub fn forge_settings(&self) -> Settings {
        Settings { forges: self.forges.clone(), linear_api: self.linear_api.clone() }
    }
}
