//! Which files of the repository a check's command line runs.

use std::collections::BTreeSet;

use serde_json::Value;

const INTERPRETERS: &str =
    ". bash bun dash deno node perl php python python3 ruby sh source tsx zsh";
/// Programs that run what one of these files says.
const TASK_RUNNERS: [(&str, &[&str]); 4] = [
    ("just", &["justfile", "Justfile"]),
    ("make", &["GNUmakefile", "Makefile", "makefile"]),
    ("rake", &["Rakefile"]),
    ("task", &["Taskfile.yaml", "Taskfile.yml"]),
];
const TEST_SCRIPT_WORDS: &str = "check checks ci integration lint test tests unit verify";
const PACKAGE_MANAGERS: &str = "bun lerna npm npx nx pnpm turbo yarn";

#[derive(Default)]
pub struct ParsedCheckCommands {
    words: BTreeSet<String>,
    /// Each as the command names it, which may be from a subdirectory.
    scripts: BTreeSet<String>,
    changes_directory: bool,
}

impl ParsedCheckCommands {
    pub fn new(commands: &[&str]) -> Self {
        let mut found = Self::default();
        let simple_commands =
            commands.iter().flat_map(|line| line.split(|c| ";&|()\n'\"".contains(c)));
        for command in simple_commands {
            let words: Vec<&str> = command.split_whitespace().collect();
            found.words.extend(words.iter().map(|word| (*word).to_owned()));
            found
                .scripts
                .extend(script_of(&words).map(|path| path.trim_start_matches("./").into()));
        }
        for (runner, files) in TASK_RUNNERS {
            if found.words.contains(runner) {
                found.scripts.extend(files.iter().map(|file| (*file).to_owned()));
            }
        }
        found.changes_directory = found.words.contains("cd") || found.words.contains("-C");
        found
    }

    /// Adds the test scripts that the check runs through other scripts, a `Makefile` or
    /// `package.json`. `read` gives the base's text of a path.
    pub fn follow(&mut self, read: impl Fn(&str) -> Option<String>) {
        let mut pending: Vec<String> = self.scripts.iter().filter_map(|path| read(path)).collect();
        if self.uses_package_manager() {
            let manifest = read("package.json").and_then(|text| serde_json::from_str(&text).ok());
            let manifest: Value = manifest.unwrap_or_default();
            let scripts = manifest["scripts"].as_object().into_iter().flatten();
            pending.extend(scripts.filter_map(|(_, body)| Some(body.as_str()?.to_owned())));
        }
        while let Some(text) = pending.pop() {
            for path in Self::new(&[&text]).scripts {
                if is_test_script(&path) && self.scripts.insert(path.clone()) {
                    pending.extend(read(&path));
                }
            }
        }
    }

    fn uses_package_manager(&self) -> bool {
        PACKAGE_MANAGERS.split(' ').any(|name| self.words.contains(name))
    }

    pub fn runs(&self, path: &str) -> bool {
        self.scripts.iter().any(|script| {
            let dir = path.strip_suffix(script);
            dir.is_some_and(|dir| dir.is_empty() || self.changes_directory && dir.ends_with('/'))
        })
    }

    /// The words that may name scripts of a `package.json`.
    pub(crate) fn package_scripts(&self) -> impl Iterator<Item = &str> {
        let uses_manager = self.uses_package_manager();
        let named = self.words.iter().map(String::as_str).filter(move |_| uses_manager);
        // A script of the repository may run `npm test` in turn.
        named.chain(["test"])
    }
}

/// Whether a path is named like a script that runs tests. Any other file that such a script runs may
/// be the code under test.
pub(crate) fn is_test_script(path: &str) -> bool {
    let mut words = path.split(|c: char| !c.is_ascii_alphanumeric());
    words.any(|word| TEST_SCRIPT_WORDS.split(' ').any(|known| known == word))
}

/// The file that a simple command runs: its program, or what it gives to an interpreter.
fn script_of<'a>(words: &[&'a str]) -> Option<&'a str> {
    let is_interpreter = |word: &&str| {
        let name = word.rsplit('/').next().unwrap_or(word);
        INTERPRETERS.split(' ').any(|known| name == known)
    };
    match words.iter().position(is_interpreter).filter(|at| *at == 0 || words[*at] != ".") {
        Some(at) => {
            let mut arguments = words[at + 1..].iter().take_while(|word| **word != "-m");
            arguments.find(|word| !word.starts_with('-')).copied()
        }
        None => {
            words.iter().find(|word| !word.contains('=')).filter(|word| word.contains('/')).copied()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_runs_its_scripts_and_not_the_files_that_it_reads() {
        let runs = |command, path| ParsedCheckCommands::new(&[command]).runs(path);
        assert!(runs("CI=1 ./ci/run --fast", "ci/run"));
        assert!(runs("uv run python -u check.py src/a.py", "check.py"));
        assert!(runs("cd api && bash -e verify.sh", "api/verify.sh"));
        assert!(runs("make test", "Makefile"));
        assert!(!runs("uv run python -u check.py src/a.py", "src/a.py"));
        assert!(!runs("grep -q fixed src/a.rs", "src/a.rs"));
        assert!(!runs("python -m pytest app.py", "app.py"));
        assert!(!runs("sh check.sh", "examples/check.sh"));
        assert!(!runs("pytest", "Makefile"));
    }
}
