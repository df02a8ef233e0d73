//! The files that users write. Lines of `====` separate the flow `main`, the flow `part`, the skill
//! `skill` and a config.

use std::path::Path;

use inspan_config::{Config, FlowLoader, RepoFiles, TaskSettingsLayer};
use inspan_core::Environment;
use inspan_core::prompt::PromptContext;

const PATHS: [&str; 4] =
    [".inspan/flows/main.toml", ".inspan/flows/part.toml", ".inspan/skills/skill.md", "config"];

struct Files<'a>(Vec<&'a str>);

impl RepoFiles for Files<'_> {
    fn path(&self) -> &Path {
        Path::new("/repo")
    }

    fn read(&self, path: &str) -> Result<Option<Vec<u8>>, String> {
        let found = PATHS.iter().zip(&self.0).find(|(name, _)| **name == path);
        Ok(found.map(|(_, text)| text.as_bytes().to_vec()))
    }

    fn list(&self, _dir: &str) -> Vec<String> {
        Vec::new()
    }
}

pub(crate) fn run(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let files = Files(text.split("\n====\n").collect());
    let config_file = Path::new("/none/config");
    let config = files.0.get(3).unwrap_or(&"");
    let _ = TaskSettingsLayer::of_repo("config", config.as_bytes());
    let config = &Config::parse(config_file, config, Some(Path::new("/none"))).unwrap_or_default();
    let environment = &Environment::default();
    match (FlowLoader { config, repo: Some(&files), config_file, environment }).load("main") {
        Ok(flow) => {
            crate::assert_round_trips(&flow);
            for step in 0..flow.steps.len() {
                assert!(
                    flow.prompt(step, &PromptContext::placeholders(&flow, step))
                        .is_none_or(|prompt| prompt.is_ok())
                );
            }
        }
        Err(fault) => assert!(!fault.problem.is_empty() && !fault.remedy.is_empty()),
    }
}
