//! The patterns that `always` offers: the same kind of thing again, with other arguments.

use super::{AllowList, NETWORK_TOOL, SHELL_TOOL, ToolUse, simple_commands};

/// With any arguments these would allow anything, or delete or send anything.
const NEVER_WIDENED: &str = "awk cat cd chmod chown command cp curl dd doas env eval exec find head kill \
    killall ln mv nc nice nohup pkill rm rmdir rsync scp sed source ssh sudo tail tee time timeout truncate \
    watch wget xargs .";
/// For these, the next word says what is done. An interpreter's is its script.
const WITH_SUBCOMMAND: &str = "apt apt-get aws az bash brew bun bundle bunx cargo composer conda deno docker \
    dotnet gcloud gem gh git go gradle helm inspan just kubectl make mix mvn node npm npx perl php pip pip3 pipx \
    pnpm podman poetry python python3 rake ruby rustup sh systemctl terraform uv uvx yarn zsh";
/// After one of these, the word that follows also says what is done.
const RUNS_ANOTHER: [&str; 6] = ["-m", "compose", "dlx", "exec", "run", "x"];
/// Subcommands that reach beyond the workspace.
const NEVER_WIDENED_VERBS: [&str; 8] =
    ["apply", "config", "delete", "deploy", "destroy", "publish", "push", "rm"];

impl ToolUse {
    /// Patterns that cover this and similar uses. `None` if only exactly the same should be allowed
    /// again.
    pub fn patterns(&self) -> Option<Vec<String>> {
        let mut patterns = match self.tool.as_str() {
            SHELL_TOOL => simple_commands(&self.subject)?
                .iter()
                .map(|part| widened(part))
                .collect::<Option<_>>()?,
            NETWORK_TOOL => return Some(vec![self.to_pattern()]),
            "WebFetch" => {
                let origin = self.subject.splitn(4, '/').take(3).collect::<Vec<_>>().join("/");
                vec![format!("WebFetch({origin})"), format!("WebFetch({origin}/*)")]
            }
            "WebSearch" => vec![self.tool.clone()],
            tool if tool.starts_with("mcp__") => vec![self.tool.clone()],
            _ => return None,
        };
        patterns.dedup();
        let allowed = AllowList { patterns, commands: Vec::new() };
        let has_own_wildcard =
            |pattern: &String| pattern.trim_end_matches([')', '*']).contains('*');
        let is_sound = allowed.covers(self) && !allowed.patterns.iter().any(has_own_wildcard);
        is_sound.then_some(allowed.patterns)
    }
}

/// A command that is not widened is its own pattern, if it can be one.
fn widened(command: &str) -> Option<String> {
    let has = |list: &str, word: &str| list.split_whitespace().any(|listed| listed == word);
    let is_plain = |word: &&str| word.chars().all(|c| c.is_alphanumeric() || "-_./:@+".contains(c));
    let exact = || (!command.contains('*')).then(|| command.to_owned());
    let mut stem = Vec::new();
    let mut wants_program = true;
    for word in command.split_whitespace() {
        let name = word.rsplit('/').next().unwrap_or(word);
        let runs_another = !stem.is_empty() && RUNS_ANOTHER.contains(&word);
        let is_refused = if wants_program {
            has(NEVER_WIDENED, name)
        } else {
            NEVER_WIDENED_VERBS.contains(&word)
        };
        if !is_plain(&word) || is_refused || word.starts_with('-') && !runs_another {
            break;
        }
        stem.push(word);
        // As in `python3.12`.
        let has_subcommand =
            wants_program && has(WITH_SUBCOMMAND, name.split('.').next().unwrap_or(name));
        if !runs_another && !has_subcommand {
            return Some(format!("{} *", stem.join(" ")));
        }
        wants_program = runs_another;
    }
    exact()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn always_widens_a_command_to_its_kind_and_never_to_anything() {
        let cases = [
            ("pytest -k 'a and b' tests", "pytest *"),
            ("git commit -m 'x; y'", "git commit *"),
            ("cd web && npm run lint -- --fix 2>&1", "cd web, npm run lint *"),
            ("python3.12 -m pytest -x", "python3.12 -m pytest *"),
            ("uv run ruff check .", "uv run ruff *"),
            ("uv run python -c 'print(1)'", "uv run python -c 'print(1)'"),
            ("python -c 'print(1)'", "python -c 'print(1)'"),
            ("git push origin x", "git push origin x"),
            ("A=b ./run", "A=b ./run"),
            ("/bin/rm -rf build", "/bin/rm -rf build"),
            ("rm *.o", ""),
            ("pytest $(cat args)", ""),
        ];
        for (command, patterns) in cases {
            assert_eq!(ToolUse::shell(command).patterns().unwrap_or_default().join(", "), patterns);
        }
    }
}
