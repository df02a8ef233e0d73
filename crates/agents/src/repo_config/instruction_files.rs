//! Joining instruction files into one text, for an agent that does not read them in an untrusted
//! folder.

use std::collections::BTreeMap;
use std::path::Path;

use inspan_core::text;

use super::RepoAgentSettings;

/// Codex's own limit. A file that does not fit is named instead.
const TOTAL_BYTES: usize = 32 << 10;

/// Joins the first of `names` in each directory, shallowest first. `loaded_in` is a directory whose
/// file the agent finds by itself.
pub(crate) fn concatenate(
    projects: &[RepoAgentSettings],
    names: &[&str],
    loaded_in: Option<&Path>,
) -> String {
    let mut chosen = BTreeMap::new();
    for project in projects {
        for name in names {
            let named = project.files.0.iter().filter(|(path, _)| Path::new(path).ends_with(name));
            for (path, file) in named.filter(|(_, file)| !file.text.trim().is_empty()) {
                let full = project.worktree.join(path);
                let directory = full.parent().unwrap_or(&full).to_owned();
                let depth = path.matches('/').count();
                chosen.entry((depth, directory)).or_insert((*name, file.text.as_str()));
            }
        }
    }
    let mut all = String::new();
    for ((depth, directory), (name, contents)) in chosen {
        // An override may be only in the user's checkout.
        if Some(directory.as_path()) == loaded_in && !name.contains("override") {
            continue;
        }
        let heading = heading(name, &directory);
        if depth == 0 || all.len() + contents.len() <= TOTAL_BYTES {
            all += &(heading + &text::head(contents, TOTAL_BYTES));
        } else if all.len() <= TOTAL_BYTES + TOTAL_BYTES / 4 {
            all += &(heading + "Read that file before you work there.");
        }
    }
    all.replace('\0', "")
}

/// The first of `names` that exists at the repository's root.
pub(crate) fn at_root(project: &RepoAgentSettings, names: &[&str]) -> String {
    let found = names.iter().find_map(|name| Some((name, project.files.text(name)?)));
    found.map(|(name, contents)| heading(name, &project.worktree) + contents).unwrap_or_default()
}

fn heading(name: &str, directory: &Path) -> String {
    format!("\n\n# {name} instructions for {}\n\n", directory.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_override_replaces_its_directorys_file_and_a_long_nested_file_is_only_named() {
        let long = "x".repeat(TOTAL_BYTES);
        let project = RepoAgentSettings::with(&[
            ("AGENTS.md", "top"),
            ("a/AGENTS.md", "replaced"),
            ("a/AGENTS.override.md", "override"),
            ("b/AGENTS.md", &long),
        ]);
        assert_eq!(
            concatenate(&[project], &["AGENTS.override.md", "AGENTS.md"], None),
            "\n\n# AGENTS.md instructions for /work\n\ntop\
             \n\n# AGENTS.override.md instructions for /work/a\n\noverride\
             \n\n# AGENTS.md instructions for /work/b\n\nRead that file before you work there."
        );
    }
}
