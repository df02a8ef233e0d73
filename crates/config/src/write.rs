//! Adding to a config file and keeping the rest, comments included.

use std::path::Path;

use inspan_sys::files;
use toml_edit::{DocumentMut, Item, Table, value};

use crate::ConfigError;
use crate::table::File;

/// `text` with `check` set: in the section of `repo`, or else at the top.
pub fn with_check(
    path: &Path,
    text: &str,
    repo: Option<&Path>,
    check: &str,
) -> Result<String, ConfigError> {
    let file = File { name: &path.display().to_string(), text };
    file.document()?;
    let mut document: DocumentMut = text.parse().unwrap_or_default();
    let mut section = document.as_item_mut();
    if let Some(repo) = repo {
        let mut hidden = Table::new();
        hidden.set_implicit(true);
        let repos = section["repos"].or_insert(Item::Table(hidden));
        let keys = repos.as_table_like().into_iter().flat_map(|repos| repos.iter());
        let known =
            keys.map(|(key, _)| key.to_owned()).find(|key| files::resolve(key.as_ref()) == repo);
        let key = known.unwrap_or_else(|| repo.display().to_string());
        section = repos[&key].or_insert(Item::Table(Table::new()));
    }
    section["check"] = value(check);
    Ok(document.to_string())
}
