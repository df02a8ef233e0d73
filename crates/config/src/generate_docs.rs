//! Generates the tables of `docs/configuration.md` from the declared settings.

use crate::agent_profile::ProfileTable;
use crate::forge::{ForgeTable, JiraTable};
use crate::global_settings::{GlobalSettings, TraceTable};
use crate::setting_macros::{KeyDeclaration, WhoMaySet};
use crate::{NotifySettings, Pool, TaskSettingsLayer};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/configuration.md");

/// Each goes between `<!-- generated: NAME -->` and the next `<!-- end -->`.
const TABLES: [(&str, &[KeyDeclaration]); 8] = [
    ("global", GlobalSettings::KEYS),
    ("repository", TaskSettingsLayer::KEYS),
    ("agents", ProfileTable::KEYS),
    ("forges", ForgeTable::KEYS),
    ("jira", JiraTable::KEYS),
    ("notify", NotifySettings::KEYS),
    ("pools", Pool::KEYS),
    ("trace", TraceTable::KEYS),
];

fn table(keys: &[KeyDeclaration]) -> String {
    let has_setters = keys.iter().any(|key| !key.set_by.is_empty());
    let mut text = if has_setters {
        "| Key | Type | Default | Also set by | |\n|---|---|---|---|---|\n".to_owned()
    } else {
        "| Key | Type | Default | |\n|---|---|---|---|\n".to_owned()
    };
    for key in keys {
        let default = match key.default {
            "" | "required" => key.default.to_owned(),
            toml => format!("`{toml}`"),
        };
        let mut cells = vec![format!("`{}`", key.name), key.type_name.to_owned(), default];
        if has_setters {
            let setters = key.set_by.iter().map(|setter| match setter {
                WhoMaySet::Repository => "repository",
                WhoMaySet::Agent => "agent",
            });
            cells.push(Vec::from_iter(setters).join(", "));
        }
        cells.push(key.description.trim().to_owned());
        text += &format!("| {} |\n", cells.join(" | "));
    }
    text
}

#[test]
fn the_config_reference_is_current() {
    let committed = std::fs::read_to_string(PAGE).unwrap();
    let mut page = committed.clone();
    for (name, keys) in TABLES {
        let marker = format!("<!-- generated: {name} -->\n");
        let start = page.find(&marker).expect(&marker) + marker.len();
        let length = page[start..].find("<!-- end -->").unwrap();
        page.replace_range(start..start + length, &format!("\n{}\n", table(keys)));
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(PAGE, &page).unwrap();
    }
    assert!(page == committed, "run: UPDATE_DOCS=1 cargo test --workspace current");
}
