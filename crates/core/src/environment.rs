//! The variables that a task's processes see.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use serde::{Deserialize, Serialize};

/// Marks every process of one run or job, so that its leftovers can be found.
pub const MARK_VARIABLE: &str = "INSPAN_RUN_TOKEN";
/// Names the home whose run a process belongs to.
pub const RUN_HOME_VARIABLE: &str = "INSPAN_RUN_HOME";

/// Variables that describe the process that added a task, and would be wrong for the task. A
/// trailing `*` stands for any ending.
const NOT_INHERITED: &[&str] = &[
    "AI_AGENT",
    "CLAUDECODE",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_EXECPATH",
    "CLAUDE_CODE_MESSAGING_*",
    "CLAUDE_CODE_SESSION_*",
    "CLAUDE_CODE_SSE_PORT",
    "CLAUDE_ENV_FILE",
    "CLAUDE_PID",
    "CLAUDE_PROJECT_DIR",
    "CODEX_CI",
    "CODEX_SANDBOX*",
    "CODEX_THREAD_ID",
    "CURSOR_AGENT",
    "GEMINI_CLI",
    "OPENCODE",
    "PI_CODING_AGENT",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_WORK_TREE",
    "INSPAN_ATTACHMENTS",
    "INSPAN_BASE_SHA",
    "INSPAN_CRITERIA",
    "INSPAN_CUT",
    "INSPAN_PORT",
    "INSPAN_REPO",
    "INSPAN_RUN*",
    "INSPAN_STEP",
    "INSPAN_TASK",
    "INSPAN_WORKSPACE",
    "OLDPWD",
    "PWD",
    "TRACEPARENT",
    "TRACESTATE",
];

/// Variables through which a check can load code from outside its worktree.
pub const CODE_PATHS: &[&str] = &[
    "CLASSPATH",
    "CONDA_PREFIX",
    "BUNDLE_GEMFILE",
    "GOPATH",
    "GOWORK",
    "LD_LIBRARY_PATH",
    "NODE_PATH",
    "PATH",
    "PERL5LIB",
    "PYTHONPATH",
    "RUBYLIB",
    "VIRTUAL_ENV",
];

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Environment(BTreeMap<String, Value>);

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
enum Value {
    Text(String),
    Bytes(Vec<u8>),
}

impl Environment {
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(name).map(Value::as_os_str)
    }

    /// An empty value counts as unset.
    pub fn path(&self, name: &str) -> Option<&Path> {
        self.get(name).filter(|value| !value.is_empty()).map(Path::new)
    }

    /// The trimmed value. One that is blank or not UTF-8 counts as unset.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.to_str().map(str::trim).filter(|value| !value.is_empty())
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        let value = value.into().into_string();
        let value = value.map_or_else(|bytes| Value::Bytes(bytes.into_vec()), Value::Text);
        self.0.insert(name.to_owned(), value);
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&str, &OsStr) -> bool) {
        self.0.retain(|name, value| keep(name, value.as_os_str()));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &OsStr)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_os_str()))
    }

    /// This environment without the markers of any enclosing agent, run or git hook.
    pub fn inheritable(mut self) -> Self {
        self.retain(|name, _| !NOT_INHERITED.iter().any(|pattern| names_variable(pattern, name)));
        self
    }
}

/// Whether `pattern` matches a variable's name. A trailing `*` stands for any ending.
pub fn names_variable(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start))
}

impl Value {
    fn as_os_str(&self) -> &OsStr {
        match self {
            Self::Text(text) => text.as_ref(),
            Self::Bytes(bytes) => OsStr::from_bytes(bytes),
        }
    }
}

impl FromIterator<(OsString, OsString)> for Environment {
    fn from_iter<I: IntoIterator<Item = (OsString, OsString)>>(variables: I) -> Self {
        let mut environment = Self::default();
        for (name, value) in variables {
            if let Some(name) = name.to_str() {
                environment.set(name, value);
            }
        }
        environment
    }
}

/// Values are secrets, and must not reach a log.
impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
