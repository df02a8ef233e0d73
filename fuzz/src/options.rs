//! The short texts that people type, and the commands that allow patterns are matched against.

use inspan_core::allow_rules::{AllowList, ToolUse, check_pattern};
use inspan_core::sandbox::NetworkHost;
use inspan_core::trace::TraceParent;
use inspan_core::{AskId, TaskId};

pub(crate) fn run(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let (first, rest) = text.split_once('\n').unwrap_or((&text, ""));
    let _ = inspan_config::parse_duration(first);
    let _ = inspan_config::parse_dollars(first);
    let _ = first.parse::<TaskId>();
    let _ = first.parse::<AskId>();
    let _ = first.parse::<TraceParent>();
    NetworkHost::parse(first);

    let command = ToolUse::shell(rest);
    let covers = |patterns| AllowList { patterns, commands: Vec::new() }.covers(&command);
    if check_pattern(first).is_ok() {
        covers(vec![first.to_owned()]);
    }
    // What `always` offers must be valid, and must allow the command that it was offered for.
    if let Some(offered) = command.patterns() {
        assert!(offered.iter().all(|pattern| check_pattern(pattern).is_ok()), "{offered:?}");
        assert!(covers(offered.clone()), "{offered:?}");
    }
}
