use inspan_core::{Mode, RunEvent, Usage};

use super::*;

struct Talk {
    claude: Claude,
    effects: Vec<Effect>,
}

impl Talk {
    fn start(resumes: bool, prompt: &str) -> Self {
        let session = Session {
            resumes: resumes.then(String::new),
            reported_cost: if resumes { 500_000 } else { 0 },
            ..Session::new(Mode::Edit)
        };
        let claude = Claude::new(&session, Permissions::for_tests(&session));
        let mut talk = Self { claude, effects: Vec::new() };
        talk.deliver("first", prompt);
        talk.claude.begin(&mut talk.effects);
        talk
    }

    fn deliver(&mut self, id: &str, text: &str) {
        let letter = Letter { id: id.into(), text: text.into() };
        self.claude.deliver(letter, &mut self.effects).unwrap();
    }

    fn hear(&mut self, frame: Value) {
        self.claude.read(format!("{frame}\n").as_bytes(), &mut self.effects);
    }

    fn lifecycle(&mut self, id: &str, state: &str) {
        let uuid = Uuid::new_v5(&Uuid::NAMESPACE_OID, id.as_bytes()).to_string();
        self.hear(json!({"type": "command_lifecycle", "command_uuid": uuid, "state": state}));
    }

    fn finish(&mut self, result: Value) {
        self.lifecycle("first", "started");
        self.hear(result);
        self.lifecycle("first", "completed");
    }

    fn written(&self) -> Vec<Value> {
        let lines = self.effects.iter().filter_map(|effect| match effect {
            Effect::Write(line) => serde_json::from_str(line).ok(),
            _ => None,
        });
        lines.collect()
    }

    fn has(&self, event: RunEvent) -> bool {
        self.effects.contains(&Effect::Event(event))
    }

    fn is_over(&self) -> bool {
        self.effects.contains(&Effect::CloseInput)
    }
}

#[test]
fn a_resumed_conversation_is_charged_for_all_that_was_not_reported() {
    // Earlier runs reported $0.50. A killed agent may have saved more than that, or less.
    for (baseline, charged) in [(0.5, 250_000), (0.625, 250_000), (0.25, 500_000)] {
        let mut talk = Talk::start(true, "go on");
        assert_eq!(talk.written().len(), 1, "the message waits for the baseline");
        let response =
            json!({"request_id": BASELINE, "response": {"session": {"total_cost_usd": baseline}}});
        talk.hear(json!({"type": "control_response", "response": response}));
        talk.finish(
            json!({"type": "result", "total_cost_usd": 0.75, "usage": {"output_tokens": 4}}),
        );

        let usage =
            Usage { input_tokens: None, output_tokens: Some(4), cost_micro_usd: Some(charged) };
        assert!(talk.has(RunEvent::Usage(usage)), "{:?}", talk.effects);
    }
}

#[test]
fn a_repeated_message_ends_the_turn_unfinished_instead_of_hanging() {
    let mut talk = Talk::start(false, "again");
    talk.lifecycle("first", "completed");
    assert!(talk.has(RunEvent::TurnEnded { end: TurnEnd::Interrupted }));
}

#[test]
fn the_turn_lasts_until_every_message_is_done_with() {
    let mut talk = Talk::start(false, "go");
    talk.deliver("second", "and this");
    talk.finish(json!({"type": "result", "result": "one"}));
    assert!(!talk.is_over());

    talk.lifecycle("second", "started");
    talk.hear(json!({"type": "result", "result": "two"}));
    talk.lifecycle("second", "completed");
    assert!(
        talk.has(RunEvent::TurnEnded { end: TurnEnd::Finished { summary: Some("two".into()) } })
    );
}

#[test]
fn only_the_providers_code_makes_a_limit() {
    let mut prose = Talk::start(false, "go");
    prose.finish(json!({"type": "result", "result": "rate limit reached"}));
    let summary = Some("rate limit reached".into());
    assert!(prose.has(RunEvent::TurnEnded { end: TurnEnd::Finished { summary } }));

    let mut limited = Talk::start(false, "go");
    let info = json!({"status": "rejected", "resetsAt": 60});
    limited.hear(json!({"type": "rate_limit_event", "rate_limit_info": info}));
    limited.hear(json!({"type": "assistant", "error": "rate_limit"}));
    limited.finish(json!({"type": "result", "subtype": "success", "is_error": true}));
    let resets_at = jiff::Timestamp::from_second(60).ok();
    assert!(limited.has(RunEvent::TurnEnded { end: TurnEnd::Limited { resets_at } }));
}

#[test]
fn several_questions_are_answered_together_once_each_has_its_answer() {
    let mut talk = Talk::start(false, "go");
    let input = json!({"questions": [{"question": "A?"}, {"question": "B?"}]});
    let request =
        json!({"subtype": "can_use_tool", "tool_name": "AskUserQuestion", "input": input});
    talk.hear(json!({"type": "control_request", "request_id": "r", "request": request}));
    for (request, text) in [("r/1", "b"), ("r/1", "again"), ("r/0", "a")] {
        talk.claude.answer(request, Verdict::Reply { text: text.into() }, &mut talk.effects);
    }
    let [_, response] = &talk.written()[..] else { panic!("{:?}", talk.written()) };
    let answers = &response["response"]["response"]["updatedInput"]["answers"];
    assert_eq!(*answers, json!({"A?": "a", "B?": "b"}));
}

#[test]
fn frames_of_any_shape_change_nothing() {
    let mut talk = Talk::start(false, "go");
    for frame in
        [json!(7), json!([]), json!({"type": "new"}), json!({"type": "user", "message": 1})]
    {
        talk.hear(frame);
    }
    assert_eq!(talk.effects.len(), 1);
}

#[test]
fn dying_while_it_waits_for_the_background_does_not_finish_the_turn() {
    let mut talk = Talk::start(false, "go");
    let tasks = json!([{"task_id": "t", "description": "Test"}]);
    talk.hear(json!({"type": "system", "subtype": "background_tasks_changed", "tasks": tasks}));
    talk.finish(json!({"type": "result", "result": "Waiting."}));
    talk.claude.exited(&Exit::Signal(9), &mut talk.effects);
    assert!(!talk.is_over());
}
