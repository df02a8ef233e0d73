//! The workflows of GitHub Actions, which Gitea and Forgejo run too.

use inspan_core::text;
use yaml_rust2::scanner::{Scanner, Token, TokenType};
use yaml_rust2::{Yaml, YamlLoader};

/// Each alias is copied when it is loaded, so many can fill the memory.
const MAX_ALIASES: usize = 12;

/// The actions that only prepare a job or keep its results. Each is the start of a name.
const HARMLESS_ACTIONS: [&str; 13] = [
    "actions/cache",
    "actions/checkout@",
    "actions/download-artifact@",
    "actions/setup-",
    "actions/upload-artifact@",
    "astral-sh/setup-uv@",
    "dtolnay/rust-toolchain@",
    "github/codeql-action/",
    "golangci/golangci-lint-action@",
    "oven-sh/setup-bun@",
    "pnpm/action-setup@",
    "ruby/setup-ruby@",
    "swatinem/rust-cache@",
];

/// The permissions with which a job can publish, log in to a cloud or start another workflow.
const PUBLISHING: [&str; 6] =
    ["actions", "contents", "deployments", "id-token", "packages", "pages"];

pub(super) fn parse(text: &str) -> Option<Yaml> {
    let is_alias = |Token(_, kind): &Token| matches!(kind, TokenType::Alias(_));
    if Scanner::new(text.chars()).filter(is_alias).count() > MAX_ALIASES {
        return None;
    }
    YamlLoader::load_from_str(text).ok()?.into_iter().next().filter(Yaml::is_hash)
}

/// The keys of a mapping, the items of a list, or the one string.
fn names(node: &Yaml) -> Vec<&str> {
    match node {
        Yaml::Hash(fields) => fields.keys().filter_map(Yaml::as_str).collect(),
        Yaml::Array(items) => items.iter().filter_map(Yaml::as_str).collect(),
        _ => Vec::from_iter(node.as_str()),
    }
}

/// Filters on paths, and conditions on jobs, are taken to pass.
pub(super) fn runs_on_merge(workflow: &Yaml, base: &str) -> bool {
    let events = names(&workflow["on"]);
    events.is_empty()
        || events.iter().any(|event| {
            let filter = &workflow["on"][*event];
            match *event {
                "push" => {
                    let has = |key: &str| !filter[key].is_badvalue();
                    let is_for_tags = has("tags") || has("tags-ignore");
                    (has("branches") || has("branches-ignore") || !is_for_tags)
                        && covers(filter, base)
                }
                "pull_request" | "pull_request_target" => {
                    names(&filter["types"]).contains(&"closed") && covers(filter, base)
                }
                // These follow whatever else the push starts.
                "check_run" | "check_suite" | "status" | "workflow_run" => covers(filter, base),
                _ => false,
            }
        })
}

pub(super) fn runs_on_every_pull(workflow: &Yaml) -> bool {
    let events = &workflow["on"];
    names(events).contains(&"pull_request") && names(&events["pull_request"]).is_empty()
}

/// Whether an event's filter may let a branch through. Only a pattern's plain start is compared.
fn covers(filter: &Yaml, branch: &str) -> bool {
    let may_match = |pattern: &&str| match pattern.find(['*', '?', '+', '[', '\\']) {
        // `?` and `+` apply to the character before them.
        Some(at) => branch.as_bytes().starts_with(&pattern.as_bytes()[..at.saturating_sub(1)]),
        None => *pattern == branch,
    };
    let listed = names(&filter["branches"]);
    let ignored = names(&filter["branches-ignore"]);
    (listed.is_empty() || listed.iter().any(may_match))
        && !ignored.iter().any(|pattern| [branch, "**"].contains(pattern))
}

/// Every string in a document, with its keys and without its comments.
pub(super) fn strings(node: &Yaml) -> Vec<&str> {
    match node {
        Yaml::Hash(fields) => {
            fields.iter().flat_map(|(key, value)| [key, value]).flat_map(strings).collect()
        }
        Yaml::Array(items) => items.iter().flat_map(strings).collect(),
        _ => Vec::from_iter(node.as_str()),
    }
}

/// Why a workflow or an action has the means to deploy, if it has. Completes "it …".
pub(super) fn means_to_deploy(document: &Yaml) -> Option<String> {
    let uses_secret = strings(document).into_iter().any(|text| {
        let mut expressions = text.split("${{").skip(1).filter_map(|rest| rest.split("}}").next());
        expressions
            .any(|expression| expression.contains("secrets") || expression.contains("github.token"))
    });
    if uses_secret {
        return Some("uses a secret".to_owned());
    }
    let jobs = document["jobs"].as_hash().into_iter().flat_map(|jobs| jobs.values());
    let mut jobs = jobs.chain([&document["runs"]]);
    jobs.find_map(|job| job_means(job, &document["permissions"]))
}

fn job_means(job: &Yaml, inherited: &Yaml) -> Option<String> {
    let permissions =
        if job["permissions"].is_badvalue() { inherited } else { &job["permissions"] };
    let may_write = permissions.as_str() == Some("write-all")
        || PUBLISHING.iter().any(|scope| permissions[*scope].as_str() == Some("write"));
    let is_hosted = |label: &&str| {
        ["${{", "macos-", "ubuntu-", "windows-"].iter().any(|start| label.starts_with(start))
    };
    let remote = |node: &Yaml| {
        Some(node["uses"].as_str().filter(|name| !name.starts_with("./"))?.to_lowercase())
    };
    let steps = job["steps"].as_vec().into_iter().flatten();
    // Unless the workflow limits it, every action gets a token that may be able to write.
    let unknown_action = steps.filter_map(remote).find(|name| {
        permissions.is_badvalue() && !HARMLESS_ACTIONS.iter().any(|known| name.starts_with(known))
    });
    if !job["environment"].is_badvalue() {
        Some("has a job with an environment".to_owned())
    } else if may_write {
        Some("has permission to publish".to_owned())
    } else if !strings(&job["runs-on"]).iter().all(is_hosted)
        || strings(job).contains(&"self-hosted")
    {
        Some("runs on your own machines".to_owned())
    } else {
        let name = remote(job).or(unknown_action)?;
        Some(format!("runs `{}`, which inspan cannot read", text::subject(&name)))
    }
}
