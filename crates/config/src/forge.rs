//! The forges and the Jira site that the user has named. A token goes to no other host.

use inspan_forge::{ForgeProvider, ForgeSettings, JiraSettings};

use crate::ConfigError;
use crate::setting_macros::settings;
use crate::toml_reader::Table;
use crate::value_types::Url;

settings! {
    pub(crate) struct ForgeTable {
        /// The kind of [forge](pull-requests.md), such as `"github"`, `"gitlab"`, `"gitea"` or `"forgejo"`.
        kind: ForgeProvider = required;
        /// The root of its web pages, if an SSH remote does not show that, or GitLab is below a path.
        url: String as Url;
        /// The root of its API, if that is not in the usual place.
        api: String as Url;
        /// The variable that holds its token, in place of the usual ones.
        token_env: String;
    }
}

settings! {
    pub(crate) struct JiraTable {
        /// Your site, such as `"https://acme.atlassian.net"`.
        url: String as Url = required;
        /// The address of the account that `JIRA_API_TOKEN` belongs to.
        email: String = required;
        /// The root of its API, for a token with scopes: `https://api.atlassian.com/ex/jira/CLOUD_ID`.
        api: String as Url;
        /// The status that an issue moves to when its task starts.
        started: String = "In Progress";
        /// The status that an issue moves to when its work lands.
        done: String = "Done";
    }
}

fn trim(url: String) -> String {
    url.trim_end_matches('/').to_owned()
}

pub(crate) fn read_jira(table: &mut Table) -> Result<JiraSettings, ConfigError> {
    let JiraTable { url, email, api, started, done } = JiraTable::read(table)?;
    Ok(JiraSettings { url: trim(url), email, api, started, done })
}

pub(crate) fn read(host: &str, table: &mut Table) -> Result<(String, ForgeSettings), ConfigError> {
    if host.contains('/') {
        let problem = format!("`{host}` is not a host");
        return Err(table.fault("", problem, "leave out the scheme and the path"));
    }
    let ForgeTable { kind, url, api, token_env } = ForgeTable::read(table)?;
    let settings = ForgeSettings { kind, url: url.map(trim), api: api.map(trim), token_env };
    Ok((host.to_ascii_lowercase(), settings))
}
