//! Finding the machine-wide settings that would keep an agent's commands out of the sandbox.

use std::path::Path;

use inspan_agents::PROGRAMS;
use inspan_sys::files;

/// The names of those settings that are set on this machine.
pub fn sandbox_overrides() -> Vec<String> {
    PROGRAMS
        .iter()
        .filter_map(|program| program.sandbox_override.as_ref())
        .filter(|known| known.paths.iter().any(|path| mentions(Path::new(path), known.setting)))
        .map(|known| known.setting.to_owned())
        .collect()
}

/// Whether the file at `path`, or any file in the directory at `path`, contains `setting`.
fn mentions(path: &Path, setting: &str) -> bool {
    let mut files = files::children(path).chain([path.to_owned()]);
    files.any(|file| std::fs::read_to_string(file).is_ok_and(|text| text.contains(setting)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_managed_shell_prefix_is_found_in_any_of_the_files() {
        let dir = tempfile::tempdir().unwrap();
        let write = |name, text| std::fs::write(dir.path().join(name), text).unwrap();
        let is_set = || {
            ["managed-settings.json", "managed-settings.d"]
                .iter()
                .any(|name| mentions(&dir.path().join(name), "CLAUDE_CODE_SHELL_PREFIX"))
        };
        std::fs::create_dir(dir.path().join("managed-settings.d")).unwrap();
        write("managed-settings.json", r#"{"env": {"OTHER": "1"}}"#);
        assert!(!is_set());
        write("managed-settings.d/audit.json", r#"{"env": {"CLAUDE_CODE_SHELL_PREFIX": "log"}}"#);
        assert!(is_set());
    }
}
