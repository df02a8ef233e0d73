//! A sandbox in which one real agent is installed, and pointed at a scripted model.

use std::ops::Deref;
use std::path::{Path, PathBuf};

use inspan_testkit::TestHome;
use inspan_testkit::mock_model::{MockModelServer, Reply};
use serde_json::{Value, json};

use crate::test_home;

const RUN: &str = "run by `cargo xtask e2e`";

/// The files in which the agents keep the user's settings.
const SETTINGS: [&str; 10] = [
    "user/.claude/settings.json",
    "user/.codex/config.toml",
    "user/.gemini/settings.json",
    "user/.gemini/trustedFolders.json",
    "user/.config/opencode/opencode.json",
    "user/.pi/agent/models.json",
    "user/.pi/agent/settings.json",
    "user/.qwen/settings.json",
    "user/.cline/data/settings/providers.json",
    "user/.copilot/settings.json",
];

/// When a test is over, it asserts that the agent's settings are as they were.
pub(crate) struct AgentFixture {
    pub(crate) home: TestHome,
    pub(crate) model: MockModelServer,
    pub(crate) agent: &'static str,
    settings: [String; 10],
    /// Lines that go into every config.
    standing: &'static str,
}

impl AgentFixture {
    pub(crate) fn new(agent: &'static str, rules: Vec<(&'static str, Reply)>) -> Self {
        let routes = std::fs::read_to_string("/proc/net/route").unwrap();
        assert!(
            routes.lines().skip(1).all(|route| route.starts_with("lo\t")),
            "there is a network: {RUN}"
        );
        let mut s = test_home();
        let model = MockModelServer::start(rules);
        let url = model.url.as_str();
        let v1 = format!("{}/v1", model.url);
        let shell = s.path("bin/bash").display().to_string();
        let tmp = s.path("tmp").display().to_string();
        // The tests share what Node.js compiles and Copilot CLI unpacks, which takes seconds each time.
        let cache = pinned("../cache").display().to_string();
        let variables = [
            ("ANTHROPIC_API_KEY", "dummy"),
            ("ANTHROPIC_BASE_URL", url),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("CLAUDE_CODE_MAX_RETRIES", "0"),
            ("CLAUDE_CODE_TMPDIR", &tmp),
            ("CLINE_API_KEY", "dummy"),
            ("CLINE_PROVIDER", "openai-compatible"),
            ("COPILOT_MODEL", "scripted"),
            ("COPILOT_OFFLINE", "true"),
            ("COPILOT_PKG_CACHE_HOME", &cache),
            ("COPILOT_PROVIDER_API_KEY", "dummy"),
            ("COPILOT_PROVIDER_BASE_URL", &v1),
            ("GEMINI_API_KEY", "dummy"),
            ("GOOGLE_GEMINI_BASE_URL", url),
            ("GEMINI_MODEL", "gemini-2.5-flash"),
            ("LANG", "C.UTF-8"),
            ("NODE_COMPILE_CACHE", &cache),
            ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
            ("OPENCODE_DISABLE_DEFAULT_PLUGINS", "1"),
            ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
            ("PI_OFFLINE", "1"),
            ("SCRIPTED_KEY", "dummy"),
            ("SHELL", &shell),
            ("TMUX_TMPDIR", &tmp),
            ("XDG_RUNTIME_DIR", &tmp),
            ("npm_config_offline", "true"),
        ];
        variables.iter().for_each(|(name, value)| s.set(name, value));
        let codex = format!(
            "model = 'scripted'\nmodel_provider = 'scripted'\ncheck_for_update_on_startup = false\n\
             tui.screen_reader_detection_done = true\nanalytics.enabled = false\notel.metrics_exporter = 'none'\nfeatures = {{ plugins = false, apps = false }}\n\
             [model_providers.scripted]\nname = 'scripted'\nbase_url = '{v1}'\nenv_key = 'SCRIPTED_KEY'\n\
             request_max_retries = 0\nstream_max_retries = 0\n"
        );
        let models = json!({"scripted": {}, "other": {}});
        let provider = json!({"npm": "@ai-sdk/openai-compatible", "models": models, "options": {"baseURL": v1, "apiKey": "dummy"}});
        let pi_models = json!([{"id": "scripted"}, {"id": "other"}]);
        let qwen_auth = json!({"selectedType": "openai", "apiKey": "dummy", "baseUrl": v1});
        let cline = json!({"settings": {"provider": "openai-compatible", "baseUrl": v1}, "updatedAt": "2026-01-01T00:00:00.000Z"});
        let settings = [
            "{}".to_owned(),
            codex,
            json!({"privacy": {"usageStatisticsEnabled": false}}).to_string(),
            "{}".to_owned(),
            json!({"$schema": "https://opencode.ai/config.json", "model": "s/scripted", "enabled_providers": ["s"], "provider": {"s": provider}}).to_string(),
            json!({"providers": {"s": {"baseUrl": v1, "api": "openai-completions", "apiKey": "dummy", "models": pi_models}}}).to_string(),
            json!({"defaultProvider": "s", "defaultModel": "scripted", "retry": {"baseDelayMs": 10}}).to_string(),
            json!({"$version": 4, "security": {"auth": qwen_auth}, "model": {"name": "scripted"}, "privacy": {"usageStatisticsEnabled": false}}).to_string(),
            json!({"version": 1, "providers": {"openai-compatible": cline}}).to_string(),
            "{}".to_owned(),
        ];
        SETTINGS.iter().zip(&settings).for_each(|(path, contents)| s.write(path, contents));
        let fixture = Self { home: s, model, agent, settings, standing: "" };
        [agent, "node", "tmux"].into_iter().for_each(|program| fixture.install(program));
        fixture.configure("");
        fixture
    }

    /// With inspan's sandbox off, so that its commands are asked about.
    pub(crate) fn unconfined(agent: &'static str, rules: Vec<(&'static str, Reply)>) -> Self {
        let mut fixture = Self::new(agent, rules);
        fixture.standing = "sandbox = false";
        fixture.configure("");
        fixture
    }

    /// The id, as it is outside the sandbox, of the process that was started with `IS_TOOL` set.
    pub(crate) fn tool_pid(&self) -> u32 {
        let marked =
            self.processes().into_iter().filter(|process| process.variable("IS_TOOL").is_some());
        marked.map(|process| process.pid).min().unwrap()
    }

    /// Replaces one of the files that must stay as they are.
    pub(crate) fn set_users_settings(&mut self, path: &str, contents: String) {
        self.write(path, &contents);
        self.settings[SETTINGS.iter().position(|known| *known == path).unwrap()] = contents;
    }

    pub(crate) fn install(&self, program: &str) {
        install(self, program);
    }

    pub(crate) fn configure(&self, lines: &str) {
        self.home.configure(&format!("agent = '{}'\n{}\n{lines}", self.agent, self.standing));
    }
}

impl Deref for AgentFixture {
    type Target = TestHome;

    fn deref(&self) -> &TestHome {
        &self.home
    }
}

impl Drop for AgentFixture {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(
                SETTINGS.map(|path| self.read(path)),
                self.settings,
                "an agent's settings were changed"
            );
        }
    }
}

/// Puts the pinned copy of a program on a sandbox's `PATH`.
pub(crate) fn install(home: &TestHome, program: &str) {
    home.link(program, &pinned(program));
}

pub(crate) fn pinned(program: &str) -> PathBuf {
    Path::new(&std::env::var("INSPAN_E2E_PROGRAMS").expect(RUN)).join(program)
}

pub(crate) fn http_request(
    method: &str,
    url: &str,
    body: Value,
) -> reqwest::blocking::RequestBuilder {
    // No root certificates: loading the system's for each request is slow.
    let client = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).timeout(None);
    let request = client.build().unwrap().request(method.parse().unwrap(), url);
    let body = if body.is_null() { String::new() } else { body.to_string() };
    request.header("content-type", "application/json").body(body)
}

/// The answer, whatever its status; `null` if that is not JSON.
pub(crate) fn http(method: &str, url: &str, token: &str, body: Value) -> Value {
    let request = http_request(method, url, body).header("authorization", format!("token {token}"));
    let answer = request.send().unwrap().bytes().unwrap();
    serde_json::from_slice(&answer).unwrap_or_default()
}

/// The conversations that a task's runs have had, in order.
pub(crate) fn conversations(task: &Value) -> Vec<&str> {
    let mut all: Vec<_> = task["runs"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|run| run["conversation"].as_str())
        .collect();
    all.dedup();
    all
}

/// Makes a test of each function for each agent.
macro_rules! each_agent {
    ($($agent:ident)+; $tests:tt) => {$(mod $agent { crate::agent_fixture::each_agent!($agent $tests); })+};
    ($agent:ident [$($test:ident)+]) => {$(
        #[test]
        #[ignore = "run by `cargo xtask e2e`"]
        fn $test() {
            super::$test(stringify!($agent));
        }
    )+};
}
pub(crate) use each_agent;
