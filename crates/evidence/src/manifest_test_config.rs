//! The parts of a manifest that decide which tests run. Only those are put back to the base's, as
//! the new code needs its own dependencies.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use serde_json::value::RawValue;
use toml_edit::{DocumentMut, Item};

use crate::check_scripts::ParsedCheckCommands;

const PACKAGE_KEYS: [&str; 8] = ["ava", "c8", "jasmine", "jest", "mocha", "nyc", "tap", "vitest"];
/// Setup runs these before the check.
const INSTALL_SCRIPTS: [&str; 2] = ["install", "prepare"];
const PYPROJECT_KEYS: [&str; 5] =
    ["project.entry-points.pytest11", "tool.coverage", "tool.poe", "tool.pytest", "tool.tox"];
const CARGO_KEYS: [&str; 7] = [
    "lib.doctest",
    "lib.harness",
    "lib.test",
    "package.autotests",
    "test",
    "workspace.default-members",
    "workspace.exclude",
];
const SETUP_CFG_SECTIONS: [&str; 3] = ["[coverage:", "[tool:pytest", "[tox:"];

fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn is_vite_config(name: &str) -> bool {
    name.starts_with("vite.config.")
}

pub fn has_test_settings(path: &str) -> bool {
    let name = name_of(path);
    ["Cargo.toml", "package.json", "pyproject.toml", "setup.cfg"].contains(&name)
        || is_vite_config(name)
}

/// The new text with the old test settings. `None` if those are the same.
pub fn restore(path: &str, old: &str, new: &str, checks: &ParsedCheckCommands) -> Option<String> {
    // A new package has no old tests, but Python's settings apply to the tests that are there.
    match name_of(path) {
        _ if new.is_empty() => None,
        "package.json" if !old.is_empty() => restore_package(old, new, checks),
        "Cargo.toml" if !old.is_empty() => restore_toml(old, new, &CARGO_KEYS),
        "pyproject.toml" => restore_toml(old, new, &PYPROJECT_KEYS),
        "setup.cfg" => restore_sections(old, new),
        // It is code, so it is put back whole.
        name if is_vite_config(name) && (old.contains("test:") || new.contains("test:")) => {
            Some(if old.is_empty() { "export default {}\n" } else { old }.to_owned())
        }
        _ => None,
    }
}

/// The text is edited in place, because the order of keys matters and a linter may read it.
fn restore_package(old: &str, new: &str, checks: &ParsedCheckCommands) -> Option<String> {
    let old_fields = fields(old)?;
    let mut restored = new.to_owned();
    for key in PACKAGE_KEYS.into_iter().chain(["scripts"]) {
        let new_fields = fields(&restored)?;
        let [before, after] =
            [&old_fields, &new_fields].map(|all| all.get(key).map(|raw| raw.get()));
        let [before_value, after_value] = [before, after]
            .map(|raw| serde_json::from_str::<Value>(raw.unwrap_or("{}")).unwrap_or_default());
        let has_changed = match key {
            "scripts" => changes_test_scripts(&before_value, &after_value, checks),
            _ => before_value != after_value,
        };
        if !has_changed {
            continue;
        }
        let before = before.unwrap_or("{}").to_owned();
        match after.map(|raw| (raw.as_ptr() as usize - restored.as_ptr() as usize, raw.len())) {
            Some((start, length)) => restored.replace_range(start..start + length, &before),
            None => {
                let start = restored.find('{')? + 1;
                restored.insert_str(start, &format!("\n  \"{key}\": {before},"));
            }
        }
    }
    (restored != new).then_some(restored)
}

fn fields(text: &str) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(text.trim_start_matches('\u{feff}')).ok()
}

/// Whether a script differs that the check runs, directly or through others.
fn changes_test_scripts(old: &Value, new: &Value, checks: &ParsedCheckCommands) -> bool {
    let names: BTreeSet<&String> =
        [old, new].into_iter().filter_map(Value::as_object).flat_map(|all| all.keys()).collect();
    let mut pending: Vec<&str> = checks.package_scripts().chain(INSTALL_SCRIPTS).collect();
    let mut seen = BTreeSet::new();
    while let Some(word) = pending.pop() {
        let is_named = |name: &&&String| match word.split_once(":*") {
            Some((start, _)) => name.starts_with(&format!("{start}:")),
            None => ["", "pre", "post"].iter().any(|start| name.strip_prefix(start) == Some(word)),
        };
        for name in names.iter().filter(is_named).filter(|name| seen.insert(**name)) {
            if old[name] != new[name] {
                return true;
            }
            let body = old[name].as_str().unwrap_or_default();
            let words = body.split(|c: char| c.is_whitespace() || ";&|'\"".contains(c));
            pending.extend(words.map(|word| word.trim_start_matches("npm:")));
        }
    }
    false
}

fn restore_toml(old: &str, new: &str, keys: &[&str]) -> Option<String> {
    let old: DocumentMut = old.parse().ok()?;
    let mut restored: DocumentMut = new.parse().ok()?;
    let mut has_changed = false;
    for key in keys {
        let before = item_at(&old, key);
        if before.map(plain) != item_at(&restored, key).map(plain) {
            let mut place = restored.as_item_mut();
            for part in key.split('.') {
                place = place.get_mut(part)?;
            }
            *place = before.cloned().unwrap_or_default();
            has_changed = true;
        }
    }
    has_changed.then(|| restored.to_string())
}

/// Whether two TOML files give a key different values.
pub(crate) fn key_differs(old: &str, new: &str, key: &str) -> bool {
    let value = |text: &str| item_at(&text.parse().ok()?, key).map(plain);
    value(old) != value(new)
}

fn item_at<'a>(document: &'a DocumentMut, key: &str) -> Option<&'a Item> {
    key.split('.').try_fold(document.as_item(), |item, part| item.get(part))
}

/// An item and all that is in it, without white space.
fn plain(item: &Item) -> String {
    let value = item.clone().into_value().map(|value| value.decorated("", "").to_string());
    value.unwrap_or_default().split_whitespace().collect()
}

fn restore_sections(old: &str, new: &str) -> Option<String> {
    let split = |text: &str| {
        let mut parts = [String::new(), String::new()];
        let mut is_about_tests = false;
        for line in text.lines() {
            if line.starts_with('[') {
                is_about_tests = SETUP_CFG_SECTIONS.iter().any(|start| line.starts_with(start));
            }
            parts[usize::from(is_about_tests)] += &format!("{line}\n");
        }
        parts
    };
    let [_, old_tests] = split(old);
    let [rest, new_tests] = split(new);
    (old_tests.trim() != new_tests.trim()).then(|| rest + &old_tests)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn restored(path: &str, old: &str, new: &str) -> Option<String> {
        restore(path, old, new, &ParsedCheckCommands::new(&["npm run ci"]))
    }

    #[test]
    fn a_package_gets_its_old_test_scripts_and_keeps_its_new_dependencies() {
        let package = |unit: &str, docs: &str, rest: &str| {
            format!(
                r#"{{"z": 1, "scripts": {{"ci": "run-s t:*", "t:unit": "{unit}", "docs": "{docs}"}}{rest}}}"#
            )
        };
        let old = package("mocha", "a", "");
        let dependency = r#", "dependencies": {"b": "1"}"#;
        assert_eq!(restored("package.json", &old, &package("mocha", "b", dependency)), None);
        let new = package("exit 0", "a", dependency);
        assert_eq!(restored("package.json", &old, &new), Some(package("mocha", "a", dependency)));
        let new = package("mocha", "a", r#", "mocha": {"ignore": "*"}"#);
        let expected = package("mocha", "a", r#", "mocha": {}"#);
        assert_eq!(restored("package.json", &old, &new), Some(expected));
    }

    #[test]
    fn only_the_test_settings_of_other_manifests_are_put_back() {
        let old = "[project]\nversion = '1'\n[tool.pytest.ini_options]\naddopts = '-q'\n";
        assert_eq!(restored("pyproject.toml", old, &old.replace("'1'", "'2'")), None);
        let new = old.replace("'1'", "'2'").replace("-q", "-k none");
        assert_eq!(restored("pyproject.toml", old, &new), Some(old.replace("'1'", "'2'")));
        let added = restored("pyproject.toml", "", "[tool.pytest.ini_options]\naddopts = 'x'\n");
        assert!(!added.unwrap().contains("addopts"));
        let cargo = "[package]\nname = 'a'\n";
        let new = format!("{cargo}autotests = false\n");
        assert_eq!(restored("Cargo.toml", cargo, &new).unwrap(), cargo);
        let new = "[tool:pytest]\naddopts = x\n[metadata]\nname = b\n";
        assert_eq!(
            restored("setup.cfg", "[metadata]\nname = a\n", new).unwrap(),
            "[metadata]\nname = b\n"
        );
    }
}
