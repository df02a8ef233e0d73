//! Adding to a config file and keeping the rest, comments included.

use std::path::Path;

use inspan_sys::files;
use toml_edit::{Item, Table, value};

use crate::ConfigError;
use crate::toml_reader::File;
use crate::value_types::absolute;

/// Where in a config file a key is.
#[derive(Clone, Copy)]
pub enum ConfigSection<'a> {
    Top,
    /// `user_home` is what `~` stands for in the heading that it may have already.
    Repo {
        path: &'a Path,
        user_home: Option<&'a Path>,
    },
    Forge(&'a str),
}

/// `text`, with one key set.
pub fn with_setting(
    path: &Path,
    text: &str,
    heading: ConfigSection,
    (key, setting): (&str, &str),
) -> Result<String, ConfigError> {
    let mut document = File::new(&path.display().to_string(), text).document()?.into_mut();
    let mut section = document.as_item_mut();
    let named = match heading {
        ConfigSection::Top => None,
        ConfigSection::Forge(host) => Some(("forges", host.to_owned())),
        ConfigSection::Repo { path: repo, user_home } => {
            let repos = section.get("repos").and_then(Item::as_table_like);
            let keys = repos.into_iter().flat_map(|repos| repos.iter()).map(|(key, _)| key);
            let names_repo = |key: &&str| {
                absolute(key, user_home).is_some_and(|path| files::resolve(&path) == repo)
            };
            // Of several, the last is the one in force.
            let known = keys.filter(names_repo).last();
            Some(("repos", known.map_or_else(|| repo.display().to_string(), str::to_owned)))
        }
    };
    if let Some((group, name)) = named {
        let mut hidden = Table::new();
        hidden.set_implicit(true);
        section = section[group].or_insert(Item::Table(hidden))[&name]
            .or_insert(Item::Table(Table::new()));
    }
    section[key] = value(setting);
    Ok(document.to_string())
}
