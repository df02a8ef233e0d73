use inspan_core::agent::Mode;
use inspan_core::run::RunEvent;

use serde_json::json;

use super::*;
use crate::programs::program_named;

/// An adapter whose first prompt is unanswered. Earlier runs reported a cost of $1.
fn prompted() -> AcpAdapter {
    prompted_in(AcpDialect::USUAL)
}

fn prompted_in(dialect: AcpDialect) -> AcpAdapter {
    let session =
        AgentSessionSettings { reported_cost: 1_000_000, ..AgentSessionSettings::new(Mode::Ask) };
    let mut acp = AcpAdapter::new(session.clone(), PermissionPolicy::for_tests(&session), dialect);
    acp.deliver(UserMessage { id: "1".into(), text: "go".into() }, &mut Vec::new()).unwrap();
    acp.begin(&mut Vec::new());
    receive(&mut acp, json!({"id": 1, "result": {"authMethods": [{"type": "from the future"}]}}));
    receive(&mut acp, json!({"id": 2, "result": {"sessionId": "s", "configOptions": [7]}}));
    acp.acknowledge(&mut Vec::new());
    acp
}

fn receive(acp: &mut AcpAdapter, frame: Value) -> Vec<HostEffect> {
    let mut out = Vec::new();
    acp.read(format!("{frame}\n").as_bytes(), &mut out);
    out
}

fn update(acp: &mut AcpAdapter, update: Value) -> Vec<HostEffect> {
    receive(acp, json!({"method": "session/update", "params": {"update": update}}))
}

fn request_permission(acp: &mut AcpAdapter, call: Value) -> Vec<HostEffect> {
    let option = |kind| json!({"optionId": kind, "name": kind, "kind": kind});
    let options = ["from_the_future", "allow_always", "allow_once"].map(option);
    let params = json!({"toolCall": call, "options": options});
    receive(acp, json!({"id": 9, "method": "session/request_permission", "params": params}))
}

fn charges(totals: &[f64]) -> Vec<u64> {
    let mut acp = prompted();
    let effects = totals.iter().flat_map(|amount| {
        let cost = json!({"amount": amount, "currency": "USD"});
        update(
            &mut acp,
            json!({"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": cost}),
        )
    });
    let cost = |effect| match effect {
        HostEffect::Event(RunEvent::Usage(usage)) => usage.cost_micro_usd,
        _ => None,
    };
    effects.filter_map(cost).collect()
}

#[test]
fn a_resumed_agent_is_charged_once_whether_its_total_goes_on_or_starts_again() {
    assert_eq!(charges(&[1.0, 1.25, 1.25]), [250_000]);
    assert_eq!(charges(&[0.25, 0.125, 1.5]), [250_000, 1_250_000]);
}

#[test]
fn a_permission_request_is_completed_from_earlier_updates_and_allowed_only_once() {
    let mut acp = prompted();
    let call = json!({"sessionUpdate": "tool_call", "toolCallId": "c", "title": "bash", "kind": "execute", "rawInput": {"command": "make"}});
    assert_eq!(update(&mut acp, call), []);
    let asked =
        request_permission(&mut acp, json!({"toolCallId": "c", "kind": "other", "rawInput": {}}));
    assert_eq!(asked, [ask("9", inspan_core::allow_rules::ToolUse::shell("make"), "")]);

    let mut out = Vec::new();
    acp.answer("9", RequestAnswer::Allow, &mut out);
    let outcome = json!({"outcome": {"outcome": "selected", "optionId": "allow_once"}});
    assert_eq!(out, [resolved("9"), json_rpc::respond(&json!(9), outcome)]);
}

#[test]
fn an_unknown_update_is_ignored_and_an_unreadable_request_is_refused() {
    let mut acp = prompted();
    assert_eq!(update(&mut acp, json!({"sessionUpdate": "from_the_future"})), []);
    let error = respond(&json!(9), RequestPermissionOutcome::Cancelled);
    assert_eq!(request_permission(&mut acp, json!(7)).last(), Some(&error));
}

#[test]
fn a_model_is_set_through_its_option_or_else_with_the_older_method() {
    let option = |id, category| json!({"id": id, "name": id, "category": category, "type": "select", "currentValue": "", "options": []});
    let options = json!([option("mode", "mode"), option("llm", "model")]);
    let cases = [
        (
            options,
            "session/set_config_option",
            json!({"sessionId": "s", "configId": "llm", "value": "big"}),
        ),
        (json!(null), "session/set_model", json!({"sessionId": "s", "modelId": "big"})),
    ];
    for (options, method, params) in cases {
        let session = AgentSessionSettings {
            model: Some("big".into()),
            ..AgentSessionSettings::new(Mode::Ask)
        };
        let mut acp = AcpAdapter::new(
            session.clone(),
            PermissionPolicy::for_tests(&session),
            AcpDialect::USUAL,
        );
        acp.begin(&mut Vec::new());
        receive(&mut acp, json!({"id": 1, "result": {}}));
        let sent = receive(
            &mut acp,
            json!({"id": 2, "result": {"sessionId": "s", "configOptions": options}}),
        );
        let expected = json!({"jsonrpc": "2.0", "id": 3, "method": method, "params": params});
        assert_eq!(sent, [crate::adapter::host_effect::write(&expected)]);
    }
}

#[test]
fn copilots_running_total_is_counted_once_and_only_its_last_words_can_be_an_error() {
    let mut acp = prompted_in(program_named("copilot").unwrap().dialect);
    let mut events = Vec::new();
    acp.deliver(UserMessage { id: "2".into(), text: "more".into() }, &mut events).unwrap();
    for (id, pieces) in
        [(3, ["Error: 429", " is handled."]), (4, ["Well.", "Error: 429 Slow down"])]
    {
        for text in pieces {
            let content = json!({"type": "text", "text": text});
            update(&mut acp, json!({"sessionUpdate": "agent_message_chunk", "content": content}));
        }
        let result = json!({"stopReason": "end_turn", "usage": {"inputTokens": id}});
        events.extend(receive(&mut acp, json!({"id": id, "result": result})));
    }
    let tokens = events.iter().filter_map(|effect| match effect {
        HostEffect::Event(RunEvent::Usage(usage)) => usage.input_tokens,
        _ => None,
    });
    assert_eq!(Vec::from_iter(tokens), [3, 1]);
    assert!(events.ends_with(&end_turn(TurnEnd::Limited { resets_at: None })));
}
