//! Where logins are kept, and what counts as one in the environment and in settings files.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use inspan_core::secret_detection::{is_secret_name, is_secret_value, without_logins};
use inspan_core::{Environment, MARK_VARIABLE, names_variable};

const IN_HOME: &str = ".1password .aws .azure .bash_history .boto .cache/huggingface/stored_tokens \
    .cache/huggingface/token .cargo/credentials .cargo/credentials.toml .claude.json .claude.json.backup \
    .colima .composer/auth.json .cursor .databrickscfg .docker .fly .gem/credentials \
    .git-credential-cache .git-credentials .gnupg .gradle/gradle.properties .hex/hex.config .kube .lima \
    .m2/settings.xml .m2/settings-security.xml .mozilla .my.cnf .mylogin.cnf .mysql_history .netrc .nuget/NuGet \
    .oci .orbstack .password-store .pgpass .pki .psql_history .pulumi/credentials.json .pypirc .python_history \
    .s3cfg .sentryclirc .ssh .terraform.d/credentials.tfrc.json .terraformrc .thunderbird .var/app \
    .vault-token .Xauthority .zsh_history Library/Cookies Library/Keychains Library/Safari snap/chromium \
    snap/firefox";
/// Under `~/.config`, and under `~/Library/Application Support`.
const IN_CONFIG: &str = "1Password Bitwarden BraveSoftware Code Cursor Firefox Google Signal Slack age \
    anthropic chromium composer/auth.json configstore containers/auth.json cursor discord doctl gcloud gh \
    git/credentials github-copilot glab-cli google-chrome google-chrome-beta hcloud helm/registry \
    helm/repositories.yaml hub jira microsoft-edge mozilla netlify op opencode opera pnpm/rc pypoetry/auth.toml \
    rclone sops stripe tea vivaldi .wrangler";
/// Under `~/.local/share`.
const IN_DATA: &str = "com.vercel.cli fish/fish_history gem/credentials keyrings kwalletd \
    opencode/auth.json opencode/mcp-auth.json python_keyring uv/credentials";
const ON_THE_SYSTEM: &str = "/etc/gshadow /etc/shadow /etc/ssl/private";
/// Variables that move a store elsewhere, or that name a socket.
const NAMING_VARIABLES: &str = "AWS_SHARED_CREDENTIALS_FILE AZURE_CONFIG_DIR CLINE_DATA_DIR CLOUDSDK_CONFIG \
    DOCKER_CONFIG     GH_CONFIG_DIR GLAB_CONFIG_DIR GNUPGHOME GOOGLE_APPLICATION_CREDENTIALS KUBECONFIG NETRC PASSWORD_STORE_DIR \
    PGPASSFILE SSH_AUTH_SOCK XAUTHORITY XDG_RUNTIME_DIR";

/// The agents' own directories, each with the variable that moves it.
const AGENT_DIRS: [(&str, &str); 7] = [
    ("CLAUDE_CONFIG_DIR", ".claude"),
    ("CLINE_DIR", ".cline"),
    ("CODEX_HOME", ".codex"),
    ("COPILOT_HOME", ".copilot"),
    ("GEMINI_CLI_HOME", ".gemini"),
    ("PI_CODING_AGENT_DIR", ".pi/agent"),
    ("QWEN_HOME", ".qwen"),
];
/// The parts of those that commands need, and that hold no login.
const OPEN_IN_AGENT_DIRS: &str =
    "agents bin commands hooks local packages plugins shell-snapshots skills";

/// The files that tell package managers their registries and proxies.
const PACKAGE_SETTINGS: [(&str, Option<&str>); 13] = [
    ("~/.npmrc", Some("NPM_CONFIG_USERCONFIG")),
    ("~/.yarnrc", None),
    ("~/.yarnrc.yml", None),
    ("~/.bunfig.toml", None),
    ("/etc/pip.conf", None),
    ("~/.pip/pip.conf", None),
    ("~/.config/pip/pip.conf", Some("PIP_CONFIG_FILE")),
    ("~/.config/uv/uv.toml", Some("UV_CONFIG_FILE")),
    ("~/.cargo/config", None),
    ("~/.cargo/config.toml", None),
    ("~/.config/go/env", Some("GOENV")),
    ("~/.bundle/config", Some("BUNDLE_USER_CONFIG")),
    ("~/.gemrc", Some("GEMRC")),
];
/// Other files that commands read, and in which people keep tokens.
const OTHER_SETTINGS: [(&str, Option<&str>); 9] = [
    ("~/.gitconfig", Some("GIT_CONFIG_GLOBAL")),
    ("~/.config/git/config", None),
    ("~/.bash_profile", None),
    ("~/.bashrc", None),
    ("~/.profile", None),
    ("~/.zprofile", None),
    ("~/.zshenv", None),
    ("~/.zshrc", None),
    ("~/.config/fish/config.fish", None),
];

/// Variables that lead out of the sandbox, or that hold git settings which it has in its config.
const LEADING_OUT: &str = "DBUS_SESSION_BUS_ADDRESS DISPLAY DOCKER_HOST GIT_ASKPASS GIT_CONFIG_COUNT \
    GIT_CONFIG_KEY_* GIT_CONFIG_PARAMETERS GIT_CONFIG_VALUE_* GIT_DIR GIT_INDEX_FILE GIT_WORK_TREE \
    GPG_AGENT_INFO INSPAN_RUN_PROGRAM INSPAN_RUN_SANDBOX INSPAN_RUN_SOCKET SSH_AGENT_PID SSH_ASKPASS TMUX \
    TMUX_PANE WAYLAND_DISPLAY XDG_RUNTIME_DIR";

/// A settings file, and the variable that makes its program read another in its place.
pub(crate) struct SettingsFile {
    pub(crate) path: PathBuf,
    pub(crate) variable: Option<&'static str>,
}

/// The files and directories that hold logins. They need not exist.
pub fn credential_stores(environment: &Environment) -> Vec<PathBuf> {
    let mut stores: Vec<PathBuf> = ON_THE_SYSTEM.split(' ').map(PathBuf::from).collect();
    let mut add = |dir: Option<&Path>, names: &str| {
        stores.extend(names.split_whitespace().filter_map(|name| Some(dir?.join(name))));
    };
    // The account's own home too, in case `HOME` names another.
    let mut homes: Vec<PathBuf> =
        environment.path("HOME").map(Path::to_owned).into_iter().collect();
    homes.extend(std::env::home_dir().filter(|home| !homes.contains(home)));
    for home in &homes {
        add(Some(home), IN_HOME);
        add(Some(home), &AGENT_DIRS.map(|(_, dir)| dir).join(" "));
        add(Some(&home.join(".config")), IN_CONFIG);
        add(Some(&home.join(".local/share")), IN_DATA);
        add(
            cfg!(target_os = "macos").then(|| home.join("Library/Application Support")).as_deref(),
            IN_CONFIG,
        );
    }
    add(environment.path("XDG_CONFIG_HOME"), IN_CONFIG);
    add(environment.path("XDG_DATA_HOME"), IN_DATA);
    add(environment.path("CARGO_HOME"), "credentials credentials.toml");
    let variables = NAMING_VARIABLES.split_whitespace().chain(AGENT_DIRS.map(|(name, _)| name));
    let named = variables.filter_map(|name| environment.get(name)).flat_map(std::env::split_paths);
    let is_narrow = |path: &PathBuf| !homes.iter().any(|home| home.starts_with(path));
    stores.extend(named.filter(|path| path.is_absolute()).filter(is_narrow));
    stores
}

/// The directories that a profile's variables give its agent.
pub fn agent_dirs(variables: &BTreeMap<String, String>) -> impl Iterator<Item = PathBuf> {
    AGENT_DIRS.into_iter().filter_map(|(name, _)| variables.get(name).map(PathBuf::from))
}

/// The parts of the agents' directories that stay readable.
pub(crate) fn open_in_stores(environment: &Environment) -> impl Iterator<Item = PathBuf> {
    let dirs = AGENT_DIRS.into_iter().filter_map(|(variable, usual)| {
        let usual = || Some(environment.path("HOME")?.join(usual));
        environment.path(variable).map(Path::to_owned).or_else(usual)
    });
    dirs.flat_map(|dir| OPEN_IN_AGENT_DIRS.split(' ').map(move |name| dir.join(name)))
}

pub(crate) fn package_settings(environment: &Environment) -> Vec<SettingsFile> {
    locate(&PACKAGE_SETTINGS, environment)
}

/// The files that commands may read, less any login in them.
pub(crate) fn settings_files(environment: &Environment) -> Vec<SettingsFile> {
    let mut files = package_settings(environment);
    files.extend(locate(&OTHER_SETTINGS, environment));
    files
}

fn locate(table: &[(&str, Option<&'static str>)], environment: &Environment) -> Vec<SettingsFile> {
    let starts = [("~/.config", "XDG_CONFIG_HOME"), ("~/.cargo", "CARGO_HOME"), ("~", "HOME")];
    let mut files = Vec::new();
    for &(usual, variable) in table {
        let moved = starts.iter().find_map(|(start, name)| {
            Some(environment.path(name)?.join(Path::new(usual).strip_prefix(start).ok()?))
        });
        let named = variable.and_then(|name| {
            environment.path(name).or_else(|| environment.path(&name.to_ascii_lowercase()))
        });
        let path = moved.unwrap_or_else(|| usual.into());
        files.push(SettingsFile { path, variable: variable.filter(|_| named.is_none()) });
        files.extend(named.map(|path| SettingsFile { path: path.to_owned(), variable }));
    }
    files.retain(|file| file.path.is_absolute() && file.path.is_file());
    files
}

/// A settings file without the lines that set a secret, and without the logins in its URLs.
pub(crate) fn redacted(path: &Path, text: &str) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_shell = ["profile", "shrc", "shenv"].iter().any(|ending| name.ends_with(ending));
    let redact = |line: &str| {
        let names = ["=", ": "].into_iter().flat_map(|sign| line.match_indices(sign));
        let mut names = names.filter_map(|(at, _)| line[..at].split_whitespace().next_back());
        let is_secret = names.any(|name| is_secret_name(name) || is_bundler_login(name))
            || line.split(|c: char| c.is_whitespace() || "=\"'".contains(c)).any(is_secret_value);
        // A shell refuses a block that is left empty.
        let blank = if is_shell { ":\n" } else { "\n" };
        if is_secret { blank.to_owned() } else { without_logins(line) }
    };
    text.split_inclusive('\n').map(redact).collect()
}

/// Bundler keeps a login under the name of its host, as in `BUNDLE_GEMS__EXAMPLE__COM`.
fn is_bundler_login(name: &str) -> bool {
    let start = name.strip_prefix("BUNDLE_").and_then(|rest| rest.split_once("__"));
    start.is_some_and(|(word, _)| !["BUILD", "LOCAL", "MIRROR", "PATH"].contains(&word))
}

/// Whether a variable tells a package manager where its registry is.
pub(crate) fn names_registry(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let tools = ["BUN", "CARGO_", "COREPACK_", "NPM_CONFIG_", "PIP_", "POETRY_", "UV_", "YARN_"];
    let words = ["FIND_LINKS", "INDEX", "MIRROR", "REGISTRY", "REPOSITORIES"];
    name == "GOPROXY"
        || tools.iter().any(|tool| name.starts_with(tool))
            && words.iter().any(|word| name.contains(word))
}

/// Removes the secrets and the ways out, but for those that `kept` names. Returns the secrets' names.
pub(crate) fn remove_secrets(environment: &mut Environment, kept: &[String]) -> Vec<String> {
    let mut secrets = Vec::new();
    let mut registries = Vec::new();
    environment.retain(|name, value| {
        if name == MARK_VARIABLE || kept.iter().any(|pattern| names_variable(pattern, name)) {
            return true;
        }
        if LEADING_OUT.split_whitespace().any(|pattern| names_variable(pattern, name)) {
            return false;
        }
        let text = value.to_string_lossy();
        let public = without_logins(&text);
        if holds_secret(name, value) || public != text && !names_registry(name) {
            secrets.push(name.to_owned());
            return false;
        }
        registries.extend((public != text).then(|| (name.to_owned(), public)));
        true
    });
    for (name, value) in registries {
        environment.set(&name, value);
    }
    secrets
}

fn holds_secret(name: &str, value: &OsStr) -> bool {
    let text = value.to_string_lossy();
    let is_switch = ["", "0", "1", "false", "true"].contains(&&*text);
    !is_switch && (is_secret_name(name) || is_bundler_login(name) || is_secret_value(&text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_leave_the_environment_and_settings_stay() {
        let mut environment = Environment::default();
        let pairs = "ANTHROPIC_API_KEY=x DATABASE_URL=postgres://me:pw@db/x GH=ghp_0123456789abcdef GITHUB_TOKEN=x \
            GIT_AUTHOR_NAME=me GOPRIVATE=example.com KEPT_KEY=x PGPASSWORD=x PIP_INDEX_URL=https://me:pw@example.com/simple \
            PWD=/x SSH_AUTH_SOCK=/x TMUX=/x TOKENIZERS_PARALLELISM=no USE_AUTH=0 npm_config__authToken=x";
        for (name, value) in pairs.split_whitespace().filter_map(|pair| pair.split_once('=')) {
            environment.set(name, value);
        }
        let removed = remove_secrets(&mut environment, &["KEPT_*".to_owned()]);
        let left: Vec<_> =
            environment.iter().map(|(name, value)| format!("{name}={}", value.display())).collect();
        assert_eq!(
            left.join(" "),
            "GIT_AUTHOR_NAME=me GOPRIVATE=example.com KEPT_KEY=x PIP_INDEX_URL=https://example.com/simple PWD=/x \
             TOKENIZERS_PARALLELISM=no USE_AUTH=0"
        );
        assert!(
            removed.contains(&"DATABASE_URL".to_owned()) && !removed.contains(&"TMUX".to_owned())
        );
    }

    #[test]
    fn a_settings_file_keeps_its_registry_and_loses_its_logins() {
        let redact = |name: &str, text| redacted(Path::new(name), text);
        assert_eq!(
            redact(
                ".npmrc",
                "registry=https://me:pw@example.com/\r\n//example.com/:_authToken=abc\r\ncafile=/ca"
            ),
            "registry=https://example.com/\r\n\ncafile=/ca"
        );
        assert_eq!(
            redact(".yarnrc.yml", "npmAuthIdent: a:b\nnodeLinker: pnp\n"),
            "\nnodeLinker: pnp\n"
        );
        assert_eq!(redact("config", "BUNDLE_GEMS__EXAMPLE__COM: \"a:b\"\n"), "\n");
        assert_eq!(
            redact(".bashrc", "if x; then\n  export A_TOKEN=b\nfi\n"),
            "if x; then\n:\nfi\n"
        );
    }
}
