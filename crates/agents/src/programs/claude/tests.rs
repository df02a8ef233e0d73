use inspan_core::agent::Mode;
use inspan_core::budget::Usage;
use inspan_core::run::{RequestAnswer, RunEvent, TurnEnd};
use inspan_core::workspace_script::Exit;
use inspan_protocol::host::{AgentSessionSettings, UserMessage};
use serde_json::{Value, json};
use uuid::Uuid;

use super::adapter::{BASELINE, ClaudeAdapter, SETTINGS};
use crate::adapter::permission_requests::PermissionPolicy;
use crate::adapter::{Adapter, HostEffect};

struct AdapterHarness {
    claude: ClaudeAdapter,
    effects: Vec<HostEffect>,
}

impl AdapterHarness {
    fn start(resumes: bool, prompt: &str) -> Self {
        let session = AgentSessionSettings {
            resumes: resumes.then(String::new),
            reported_cost: if resumes { 500_000 } else { 0 },
            ..AgentSessionSettings::new(Mode::Edit)
        };
        Self::with_session(&session, prompt)
    }

    fn with_session(session: &AgentSessionSettings, prompt: &str) -> Self {
        let claude = ClaudeAdapter::new(session, PermissionPolicy::for_tests(session));
        let mut agent = Self { claude, effects: Vec::new() };
        agent.deliver("first", prompt);
        agent.claude.begin(&mut agent.effects);
        agent
    }

    fn deliver(&mut self, id: &str, text: &str) {
        let message = UserMessage { id: id.into(), text: text.into() };
        self.claude.deliver(message, &mut self.effects).unwrap();
    }

    fn receive(&mut self, frame: Value) {
        self.claude.read(format!("{frame}\n").as_bytes(), &mut self.effects);
    }

    fn lifecycle(&mut self, id: &str, state: &str) {
        let uuid = Uuid::new_v5(&Uuid::NAMESPACE_OID, id.as_bytes()).to_string();
        self.receive(json!({"type": "command_lifecycle", "command_uuid": uuid, "state": state}));
    }

    fn finish(&mut self, result: Value) {
        self.lifecycle("first", "started");
        self.receive(result);
        self.lifecycle("first", "completed");
    }

    fn written(&self) -> Vec<Value> {
        let lines = self.effects.iter().filter_map(|effect| match effect {
            HostEffect::Write(line) => serde_json::from_str(line).ok(),
            _ => None,
        });
        lines.collect()
    }

    fn has(&self, event: RunEvent) -> bool {
        self.effects.contains(&HostEffect::Event(event))
    }

    fn is_over(&self) -> bool {
        self.effects.contains(&HostEffect::CloseInput)
    }
}

#[test]
fn a_resumed_conversation_is_charged_for_all_that_was_not_reported() {
    // Earlier runs reported $0.50. A killed agent may have saved more than that, or less.
    for (baseline, charged) in [(0.5, 250_000), (0.625, 250_000), (0.25, 500_000)] {
        let mut agent = AdapterHarness::start(true, "go on");
        assert_eq!(agent.written().len(), 1, "the message waits for the baseline");
        let response =
            json!({"request_id": BASELINE, "response": {"session": {"total_cost_usd": baseline}}});
        agent.receive(json!({"type": "control_response", "response": response}));
        agent.finish(
            json!({"type": "result", "total_cost_usd": 0.75, "usage": {"output_tokens": 4}}),
        );

        let usage =
            Usage { input_tokens: None, output_tokens: Some(4), cost_micro_usd: Some(charged) };
        assert!(agent.has(RunEvent::Usage(usage)), "{:?}", agent.effects);
    }
}

#[test]
fn a_repeated_message_ends_the_turn_unfinished_instead_of_hanging() {
    let mut agent = AdapterHarness::start(false, "again");
    agent.lifecycle("first", "completed");
    assert!(agent.has(RunEvent::TurnEnded { end: TurnEnd::Interrupted }));
}

#[test]
fn the_turn_lasts_until_every_message_is_completed() {
    let mut agent = AdapterHarness::start(false, "go");
    agent.deliver("second", "and this");
    agent.finish(json!({"type": "result", "result": "one"}));
    assert!(!agent.is_over());

    agent.lifecycle("second", "started");
    agent.receive(json!({"type": "result", "result": "two"}));
    agent.lifecycle("second", "completed");
    assert!(
        agent.has(RunEvent::TurnEnded { end: TurnEnd::Finished { summary: Some("two".into()) } })
    );
}

#[test]
fn a_rate_limit_is_detected_by_its_error_code_and_not_by_text() {
    let mut prose = AdapterHarness::start(false, "go");
    prose.finish(json!({"type": "result", "result": "rate limit reached"}));
    let summary = Some("rate limit reached".into());
    assert!(prose.has(RunEvent::TurnEnded { end: TurnEnd::Finished { summary } }));

    let mut limited = AdapterHarness::start(false, "go");
    let info = json!({"status": "rejected", "resetsAt": 60});
    limited.receive(json!({"type": "rate_limit_event", "rate_limit_info": info}));
    limited.receive(json!({"type": "assistant", "error": "rate_limit"}));
    limited.finish(json!({"type": "result", "subtype": "success", "is_error": true}));
    let resets_at = jiff::Timestamp::from_second(60).ok();
    assert!(limited.has(RunEvent::TurnEnded { end: TurnEnd::Limited { resets_at } }));
}

#[test]
fn several_questions_are_answered_together_once_each_has_its_answer() {
    let mut agent = AdapterHarness::start(false, "go");
    let input = json!({"questions": [{"question": "A?"}, {"question": "B?"}]});
    let request =
        json!({"subtype": "can_use_tool", "tool_name": "AskUserQuestion", "input": input});
    agent.receive(json!({"type": "control_request", "request_id": "r", "request": request}));
    for (request, text) in [("r/1", "b"), ("r/1", "again"), ("r/0", "a")] {
        agent.claude.answer(
            request,
            RequestAnswer::Reply { text: text.into() },
            &mut agent.effects,
        );
    }
    let [_, response] = &agent.written()[..] else { panic!("{:?}", agent.written()) };
    let answers = &response["response"]["response"]["updatedInput"]["answers"];
    assert_eq!(*answers, json!({"A?": "a", "B?": "b"}));
}

#[test]
fn frames_of_any_shape_change_nothing() {
    let mut agent = AdapterHarness::start(false, "go");
    for frame in
        [json!(7), json!([]), json!({"type": "new"}), json!({"type": "user", "message": 1})]
    {
        agent.receive(frame);
    }
    assert_eq!(agent.effects.len(), 1);
}

#[test]
fn dying_while_it_waits_for_the_background_does_not_finish_the_turn() {
    let mut agent = AdapterHarness::start(false, "go");
    let tasks = json!([{"task_id": "t", "description": "Test"}]);
    agent.receive(json!({"type": "system", "subtype": "background_tasks_changed", "tasks": tasks}));
    agent.finish(json!({"type": "result", "result": "Waiting."}));
    agent.claude.exited(&Exit::Signal(9), &mut agent.effects);
    assert!(!agent.is_over());
}

#[test]
fn a_need_for_credit_is_a_limit_only_if_a_quota_is_used_up() {
    let resets_at = jiff::Timestamp::from_second(60).ok();
    let out_of_credit = TurnEnd::OutOfCredit { message: "Pay".into() };
    for (used, end) in [(0.999, out_of_credit), (1.0, TurnEnd::Limited { resets_at })] {
        let mut agent = AdapterHarness::start(false, "go");
        let windows = json!({"five_hour": {"utilization": used, "resetsAt": 60}});
        let info = json!({"status": "rejected", "resetsAt": 60, "unifiedWindows": windows});
        agent.receive(json!({"type": "rate_limit_event", "rate_limit_info": info}));
        agent.receive(json!({"type": "assistant", "error": "rate_limit", "api_error_code": "credits_required"}));
        agent.finish(json!({"type": "result", "result": "Pay", "is_error": true}));
        assert!(agent.has(RunEvent::TurnEnded { end }), "{:?}", agent.effects);
    }
}

#[test]
fn a_confined_agent_gets_no_message_unless_its_settings_show_that_the_prefix_holds() {
    let managed =
        |env| json!({"sources": [{"source": "policySettings", "settings": {"env": env}}]});
    for (mut response, is_sent) in [
        (json!({"response": managed(json!({"OTHER": "1"}))}), true),
        (json!({"response": managed(json!({"CLAUDE_CODE_SHELL_PREFIX": "eval"}))}), false),
        (json!({"subtype": "error", "error": "Unsupported control request"}), false),
    ] {
        let session = AgentSessionSettings {
            sandbox_tmp: Some("/tmp".into()),
            ..AgentSessionSettings::new(Mode::Edit)
        };
        let mut agent = AdapterHarness::with_session(&session, "go");
        response["request_id"] = SETTINGS.into();
        agent.receive(json!({"type": "control_response", "response": response}));

        assert_eq!(agent.written().iter().any(|frame| frame["type"] == "user"), is_sent);
        assert_eq!(agent.is_over(), !is_sent);
    }
}
