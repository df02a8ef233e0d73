//! What a person has allowed for a task, in its flags, in the config or with a grant.

use super::World;
use crate::agent::Mode;
use crate::allow_rules::{AllowList, NETWORK_TOOL, ToolUse, host_of};
use crate::permission_grant::{Grant, GrantKind};
use crate::run::TurnAccess;
use crate::sandbox::NetworkHost;
use crate::task::Task;

impl World {
    /// The repository's commands that `task` would run and nobody has trusted.
    pub(crate) fn untrusted<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Grant> {
        task.settings
            .needs
            .iter()
            .chain(&task.flow.needs)
            .filter(|need| !self.grants.contains(need))
    }

    /// Whether a grant exists in every one of the task's repositories.
    pub fn has_grant(&self, task: &Task, kind: GrantKind, text: &str) -> bool {
        task.spec.repos.iter().all(|repo| {
            self.grants.contains(&Grant { repo: repo.path.clone(), kind, text: text.to_owned() })
        })
    }

    /// The patterns that a person has allowed for a task: in its flags, in the config as it now is,
    /// or with `always` in each of its repositories.
    fn patterns(&self, task: &Task) -> Vec<String> {
        let repos = &task.spec.repos;
        let rules = &self.policy.rules;
        let in_config = rules.iter().filter(|(repo, _)| {
            repo.as_ref().is_none_or(|repo| repos.first().is_some_and(|first| first.path == *repo))
        });
        let granted = self.grants.iter().filter(|grant| {
            grant.kind == GrantKind::Allow && self.has_grant(task, grant.kind, &grant.text)
        });
        let patterns = task.settings.allow.iter().chain(in_config.map(|(_, pattern)| pattern));
        patterns.chain(granted.map(|grant| &grant.text)).cloned().collect()
    }

    /// The hosts that a person has allowed for a task, as entries of `sandbox_hosts`.
    pub fn allowed_hosts(&self, task: &Task) -> Vec<String> {
        let patterns = self.patterns(task);
        let answered = task.progress.answers.iter().filter(|(_, is_allowed)| **is_allowed);
        let allowed = patterns.iter().chain(answered.map(|(tool_use, _)| tool_use));
        allowed.filter_map(|pattern| host_of(pattern)).map(str::to_owned).collect()
    }

    pub(crate) fn rules_allow(&self, task: &Task, tool_use: &ToolUse) -> bool {
        if tool_use.tool == NETWORK_TOOL {
            return NetworkHost::any_covers(&self.allowed_hosts(task), &tool_use.subject);
        }
        let may_write =
            task.turn().map_or(task.may_write(), |turn| turn.access == TurnAccess::Write);
        let allowed = || AllowList { patterns: self.patterns(task), commands: Vec::new() };
        self.has_grant(task, GrantKind::Always, &tool_use.to_pattern())
            || may_write && allowed().covers(tool_use)
    }

    /// Whether a lead's own mode would let it do this without asking.
    pub(crate) fn may_allow(&self, lead: &Task, tool_use: &ToolUse) -> bool {
        let needed = if tool_use.is_on_own_files() { Mode::Edit } else { Mode::Auto };
        // Only a person loosens the sandbox.
        tool_use.tool != NETWORK_TOOL && lead.settings.mode.min(self.policy.max_mode) >= needed
    }
}
