//! What agents, test runners and git print.

use inspan_board::{Patch, markdown_lines, show_invisibles, split_at_width};
use inspan_core::commit_message::{CommitText, MessageAuthor};
use inspan_core::goal::MetricValue;
use inspan_core::workspace_script::Exit;
use inspan_core::{secret_detection, text};

pub(crate) fn run(input: &[u8]) {
    let output = &String::from_utf8_lossy(input);
    inspan_evidence::test_counts(output);
    CommitText::read(output, MessageAuthor::Person);
    let _ = MetricValue::read(&Exit::Code(0), output);
    markdown_lines(output);
    split_at_width(output, input.len() % 7 + 1);
    secret_detection::without_logins(output);
    secret_detection::is_secret_value(output);

    let patch = Patch::parse(output);
    for row in &patch.rows {
        patch.path(row);
        assert!(!row.text.contains('\x1b'), "{row:?}");
    }
    show_invisibles(output);

    let is_safe = |shown: String| shown.chars().all(|c| !c.is_control() || "\n\t".contains(c));
    assert!(is_safe(text::printable(output)) && is_safe(text::visible(output)));
    assert!(!text::one_line(output).contains('\n'));
    assert!(text::slug(output).chars().all(|c| c.is_alphanumeric() || c == '-'));
    for cut in [text::head, text::tail, text::ends] {
        cut(output, input.len() / 2);
    }
}
