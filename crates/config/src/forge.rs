//! The forges that the user has named. A token goes to no other host.

use inspan_forge::{ForgeKind, ForgeSettings};

use crate::ConfigError;
use crate::declare::settings;
use crate::table::Table;
use crate::value::Url;

settings! {
    pub(crate) struct ForgeTable {
        /// The kind of [forge](pull-requests.md), such as `"github"`, `"gitea"` or `"forgejo"`.
        kind: ForgeKind = required;
        /// The root of its web pages, if an SSH remote does not show that.
        url: String as Url;
        /// The root of its API, if that is not in the usual place.
        api: String as Url;
        /// The variable that holds its token, in place of the usual ones.
        token_env: String;
    }
}

pub(crate) fn read(host: &str, table: &mut Table) -> Result<(String, ForgeSettings), ConfigError> {
    if host.contains('/') {
        let problem = format!("`{host}` is not a host");
        return Err(table.fault("", problem, "leave out the scheme and the path"));
    }
    let ForgeTable { kind, url, api, token_env } = ForgeTable::read(table)?;
    let trim = |url: String| url.trim_end_matches('/').to_owned();
    let settings = ForgeSettings { kind, url: url.map(trim), api: api.map(trim), token_env };
    Ok((host.to_ascii_lowercase(), settings))
}
