//! Permission asks: the rules that answer them, and the asks that outlive their run.
//!
//! An ask with no request is one that no process waits for. Either its agent was stopped to make
//! room for other tasks, or it is about a host that a script was refused.

use std::sync::Arc;

use super::decide::{Action, Decision, View};
use super::editor::Editor;
use super::letters;
use crate::allow::{Allowed, SHELL_TOOL, ToolUse};
use crate::sandbox::{Block, NETWORK_TOOL};
use crate::{
    AskId, Cause, Choice, Cut, Duty, Grant, GrantKind, Purpose, Task, Verdict, World, text,
};

/// How much of a command fits in a question. A longer one is given whole as the detail.
const SUBJECT_BYTES: usize = 300;

impl World {
    /// The patterns that a person has allowed for a task: in its flags, in the config as it now is,
    /// or with `always` in each of its repositories.
    fn patterns(&self, task: &Task) -> Vec<String> {
        let (repos, rules) = (&task.order.repos, &self.policy.rules);
        let in_config = rules.iter().filter(|(repo, _)| {
            repo.as_ref().is_none_or(|repo| repos.first().is_some_and(|first| first.path == *repo))
        });
        let granted = self.grants.iter().filter(|grant| {
            grant.kind == GrantKind::Allow && self.has_grant(task, grant.kind, &grant.text)
        });
        let patterns = task.settings.allow.iter().chain(in_config.map(|(_, pattern)| pattern));
        patterns.chain(granted.map(|grant| &grant.text)).cloned().collect()
    }

    /// Whether it holds in every one of the task's repositories.
    pub fn has_grant(&self, task: &Task, kind: GrantKind, text: &str) -> bool {
        task.order.repos.iter().all(|repo| {
            self.grants.contains(&Grant { repo: repo.path.clone(), kind, text: text.to_owned() })
        })
    }

    /// The hosts that a person has allowed for a task, as entries of `sandbox_hosts`.
    pub fn allowed_hosts(&self, task: &Task) -> Vec<String> {
        let answered = task.progress.answers.iter().filter(|(_, is_allowed)| **is_allowed);
        let patterns =
            self.patterns(task).into_iter().chain(answered.map(|(wish, _)| wish.clone()));
        let host = |pattern: String| {
            Some(
                pattern
                    .strip_prefix(NETWORK_TOOL)?
                    .strip_prefix('(')?
                    .strip_suffix(')')?
                    .to_owned(),
            )
        };
        patterns.filter_map(host).collect()
    }

    fn rules_allow(&self, task: &Task, wish: &ToolUse) -> bool {
        if wish.tool == NETWORK_TOOL {
            return crate::sandbox::Host::any_covers(&self.allowed_hosts(task), &wish.subject);
        }
        let may_write = task.turn().map_or(task.may_write(), |turn| turn.duty == Duty::Write);
        self.has_grant(task, GrantKind::Always, &wish.spelled())
            || may_write
                && Allowed { patterns: self.patterns(task), commands: Vec::new() }.covers(wish)
    }
}

impl Task {
    /// Those that a person has yet to refuse.
    pub(super) fn open_blocks<'a>(
        &'a self,
        blocks: &'a [Block],
    ) -> impl Iterator<Item = &'a Block> {
        blocks.iter().filter(|block| self.progress.answers.get(&key_of(block)) != Some(&false))
    }
}

/// Of a block, among a task's answers.
fn key_of(block: &Block) -> String {
    block.host().map_or_else(|| block.what(), |host| ToolUse::network(host).spelled())
}

impl View<'_> {
    /// An open ask that a rule has come to cover.
    pub(super) fn covered_ask(&self) -> Option<AskId> {
        let mut asks = self.task.asks.iter();
        let covered = asks.find(|ask| {
            matches!(&ask.cause, Cause::Permission { wish, .. } if self.world.rules_allow(self.task, wish))
        });
        covered.map(|ask| ask.id)
    }

    /// An agent that waits for a person is stopped once too many do, so that other tasks can start.
    pub(super) fn makes_room(&self) -> Option<Decision> {
        let can_wait = |cause: &Cause| {
            matches!(
                cause,
                Cause::Permission { request: Some(_), .. } | Cause::Question { request: Some(_) }
            )
        };
        let (policy, load) = (&self.world.policy, self.claims.load(self.task));
        let (slots, max_live) = policy.limits_in(self.task.pool());
        let is_crowded = load.live - load.slots - load.leaving > max_live.saturating_sub(slots);
        (is_crowded && self.task.asks.iter().any(|ask| can_wait(&ask.cause)))
            .then_some(Decision::Act(Action::StopAndKeepAsks))
    }
}

impl Editor<'_> {
    pub(super) fn ask_permission(
        &mut self,
        request: String,
        wish: ToolUse,
        detail: Option<String>,
    ) {
        let is_host = wish.tool == NETWORK_TOOL;
        // An answer about a host holds for the whole task, and any other for one use.
        let answers = &mut self.task.progress.answers;
        let answer = if is_host {
            answers.get(&wish.spelled()).copied()
        } else {
            answers.remove(&wish.spelled())
        };
        if answer == Some(true) || self.world.rules_allow(&self.task, &wish) {
            return self.tell_agent(&request, Verdict::Allow);
        }
        if answer == Some(false) {
            return self.tell_agent(&request, Verdict::Deny { note: None });
        }
        let shown = text::head(
            &text::one_line(&wish.subject.trim_end().replace('\n', " ⏎ ")),
            SUBJECT_BYTES,
        );
        let question = match wish.tool.as_str() {
            SHELL_TOOL => format!("May the agent run `{shown}`?"),
            NETWORK_TOOL => format!(
                "May the agent's commands connect to {shown}? `sandbox_hosts` does not have it."
            ),
            tool => format!("May the agent use {tool} on `{shown}`?"),
        };
        let whole = (shown != wish.subject).then(|| wish.subject.clone());
        let parts = whole.into_iter().chain(detail).chain(offer(&wish));
        let detail = parts.reduce(|text, more| format!("{text}\n\n{more}"));
        let cause = Cause::Permission { request: Some(request), wish: wish.clone() };
        self.ask_in_full(cause, question, detail);
        self.offer_to_lead(AskId(self.world.counters.ask), &wish);
    }

    /// For a script or a hook that has failed. `what` names it. Whether there was anything to ask.
    pub(super) fn ask_about_blocks(&mut self, what: &str, blocks: &[Block], output: &str) -> bool {
        let open: Vec<Block> = self.task.open_blocks(blocks).cloned().collect();
        let Some(first) = open.first().filter(|_| !self.task.is_final()) else { return false };
        let problem = format!("{what} failed after the sandbox blocked {}.", first.what());
        match first.host() {
            Some(host) => {
                let wish = ToolUse::network(host);
                let detail =
                    [Some(output.trim_end().to_owned()), offer(&wish)].into_iter().flatten();
                let detail = detail.collect::<Vec<_>>().join("\n\n");
                let question = format!("{problem} Allow it? `sandbox_hosts` does not have it.");
                self.ask(Cause::Permission { request: None, wish }, question, Some(detail));
            }
            None => {
                let question = format!("{problem} `{}` in your config opens that.", first.key());
                let advice = "Once the config has it, `retry` runs it again. If the block is not the cause, or \
                              the work should do without, `repair` treats this as any other failure.";
                self.ask(
                    Cause::Blocked(open),
                    question,
                    Some(format!("{}\n\n{advice}", output.trim_end())),
                );
            }
        }
        true
    }

    pub(super) fn answer_blocked(&mut self, blocks: &[Block], choice: Choice) {
        if choice == Choice::Repair {
            self.task.progress.answers.extend(blocks.iter().map(|block| (key_of(block), false)));
        } else {
            self.task.evidence.failed = None;
        }
    }

    pub(super) fn answer_permission(
        &mut self,
        request: Option<&str>,
        wish: &ToolUse,
        choice: Choice,
        note: Option<String>,
    ) {
        let is_allowed = choice != Choice::Deny;
        if choice == Choice::Always {
            self.allow_always(wish);
        }
        if wish.tool == NETWORK_TOOL || request.is_none() && choice == Choice::Allow {
            // What a rule allows is not kept here, so that revoking the rule takes it back.
            if !is_allowed || !self.world.rules_allow(&self.task, wish) {
                self.task.progress.answers.insert(wish.spelled(), is_allowed);
            }
        }
        match request {
            Some(request) if is_allowed => self.tell_agent(request, Verdict::Allow),
            // The agent does not hear from the proxy, so its note follows as a message.
            Some(request) if wish.tool == NETWORK_TOOL => {
                self.tell_agent(request, Verdict::Deny { note: None })
            }
            Some(request) => return self.tell_agent(request, Verdict::Deny { note }),
            None if self.is_stopped_at_ask() => {
                _ = self.post(Purpose::Prod, &letters::decided(wish, is_allowed))
            }
            None if is_allowed => self.task.evidence.failed = None,
            None => {}
        }
        if let Some(note) = note {
            self.post_from_person(&note);
        }
    }

    fn is_stopped_at_ask(&self) -> bool {
        [self.task.conversation.cut, self.task.run().and_then(|run| run.stop)]
            .contains(&Some(Cut::Asking))
    }

    fn allow_always(&mut self, wish: &ToolUse) {
        let (kind, texts) = match wish.patterns() {
            Some(patterns) => (GrantKind::Allow, patterns),
            None => (GrantKind::Always, vec![wish.spelled()]),
        };
        let grants = self.task.order.repos.iter().flat_map(|repo| {
            texts.iter().map(|text| Grant { repo: repo.path.clone(), kind, text: text.clone() })
        });
        Arc::make_mut(&mut self.world.grants).extend(grants);
    }

    pub(super) fn allow_by_rule(&mut self, id: AskId) {
        let Some(ask) = self.task.asks.iter().find(|ask| ask.id == id).cloned() else { return };
        self.withdraw(|cause| *cause == ask.cause);
        if let Cause::Permission { request, wish } = &ask.cause {
            self.note(format!("A rule now allows {}.", text::subject(&wish.spelled())));
            self.answer_permission(request.as_deref(), wish, Choice::Allow, None);
        }
    }

    pub(super) fn stop_and_keep_asks(&mut self) {
        for ask in &mut self.task.asks {
            if let Cause::Permission { request, .. } | Cause::Question { request } = &mut ask.cause
            {
                *request = None;
            }
        }
        self.note("Its agent is stopped to make room for other tasks. It goes on once you answer.");
        self.stop_run(Cut::Asking);
    }
}

/// What `always` would allow, if that is more than the very same again.
fn offer(wish: &ToolUse) -> Option<String> {
    let patterns: Vec<String> =
        wish.patterns()?.iter().map(|pattern| format!("`{pattern}`")).collect();
    Some(format!("`always` allows {} in this repository.", patterns.join(" and ")))
}
