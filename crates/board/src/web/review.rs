//! The page on which a task's changes are commented on, approved or sent back.
//!
//! The diff is split into chunks. The first is in the page, and a script fetches each of the others
//! as it nears the screen.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::{Patch, Row, RowKind, TRUNCATED_DIFF_QUESTION, Token, TokenKind, join_commits};
use inspan_core::text;
use inspan_protocol::api::Diff;
use inspan_protocol::view::TaskView;
use maud::{Markup, html};

use crate::web::PageContext;
use crate::web::components::{empty, evidence, finding, prose};

/// The style sheet gives an empty chunk the height of this many rows.
const CHUNK: usize = 200;
const FILES_LISTED: usize = 2_000;

fn digest(diff: &Diff) -> u64 {
    let mut hasher = DefaultHasher::new();
    diff.diff.hash(&mut hasher);
    hasher.finish()
}

/// The chunk that starts at row `from`, or `None` if the diff no longer has the digest `expected`.
pub fn diff_chunk(
    cx: &PageContext,
    task: &TaskView,
    diff: &Diff,
    from: usize,
    expected: u64,
) -> Option<String> {
    (digest(diff) == expected)
        .then(|| chunk(cx, task, diff, &Patch::parse(&diff.diff), from).into_string())
}

pub(crate) fn review(cx: &PageContext, task: &TaskView, diff: Option<&Diff>) -> Markup {
    let approval = task.asks.iter().find(|ask| !ask.heads.is_empty());
    let heads = join_commits(task.row.repos.iter().filter_map(|repo| repo.head.as_ref()));
    html! {
        div #review data-heads=(heads) data-decidable[approval.is_some() && cx.may_act] {
            p #moved.callout.attention hidden data-keep {
                "The work has moved since this page was loaded. " a href="" { "Show it as it is now" }
            }
            @if let Some(ask) = approval {
                div #proposal.callout {
                    p { strong { (prose(&ask.question)) } }
                    (evidence(&ask.evidence_lines()))
                    @if let Some(summary) = &ask.detail { p.words { (text::printable(summary)) } }
                }
            }
            @match diff {
                Some(diff) => (changes(cx, task, diff, &heads)),
                None => div #diff data-keep {},
            }
        }
    }
}

fn changes(cx: &PageContext, task: &TaskView, diff: &Diff, heads: &str) -> Markup {
    let patch = Patch::parse(&diff.diff);
    let id = task.row.id;
    let added = patch.files.iter().map(|file| file.added).sum();
    let removed = patch.files.iter().map(|file| file.removed).sum();
    let truncated = diff.truncated.then(|| TRUNCATED_DIFF_QUESTION.to_owned());
    let confirm =
        truncated.into_iter().chain(crate::verify_question(task)).reduce(|a, b| a + " " + &b);
    html! {
        div #diff data-keep data-heads=(heads) data-decides=(id) data-commit=(join_commits(&diff.heads)) data-chunk=(CHUNK)
            data-rows={ "/parts/" (id) "/diff?digest=" (digest(diff)) }
        {
            @if patch.files.is_empty() {
                (empty("No changes", html! { p { "What the agent changes shows here." } }))
            } @else {
                nav.files aria-label="Files" {
                    p { (text::count(patch.files.len(), "file")) " " (counts(added, removed)) }
                    @for file in patch.files.iter().take(FILES_LISTED) {
                        a href={ "#row-" (file.start) } { span { (text::one_line(&file.path)) } (counts(file.added, file.removed)) }
                    }
                }
                div.patch {
                    @if diff.heads.is_empty() { p.callout { "This includes work that has yet to be committed and checked." } }
                    @if diff.truncated { (truncation_notice(diff, &patch)) }
                    div.chunk data-from="0" { (chunk(cx, task, diff, &patch, 0)) }
                    @for from in (CHUNK..patch.rows.len()).step_by(CHUNK) { div.chunk data-from=(from) {} }
                    @if diff.truncated { p.callout.attention { "The diff is cut here, at 16 MiB. git has the rest." } }
                }
            }
            @if !diff.heads.is_empty() {
                div #verdict.composer {
                    textarea rows="1" aria-label="A note to send back" placeholder="A note; or click a line's number" {}
                    button #reject.button type="button" data-send-back { "Send back" }
                    button #approve.button.primary type="button" data-approve data-verified[!task.verify.is_empty()] data-confirm=[confirm] { "Approve " (text::commits(&diff.heads)) }
                }
            }
        }
    }
}

fn truncation_notice(diff: &Diff, patch: &Patch) -> Markup {
    let shown: HashSet<&str> = patch.files.iter().map(|file| file.path.as_str()).collect();
    let left_out = diff.files.iter().filter(|file| !shown.contains(file.path.as_str()));
    let left_out: Vec<String> = left_out.map(|file| text::one_line(&file.path)).collect();
    html! {
        p.callout.attention {
            "This diff is cut at 16 MiB."
            @if !left_out.is_empty() { " Not shown at all: " (text::listing(&left_out)) "." }
        }
    }
}

fn counts(added: usize, removed: usize) -> Markup {
    html! { span.counts { span.good { "+" (added) } " " span.bad { "−" (removed) } } }
}

fn chunk(cx: &PageContext, task: &TaskView, diff: &Diff, patch: &Patch, from: usize) -> Markup {
    let range = from.min(patch.rows.len())..from.saturating_add(CHUNK).min(patch.rows.len());
    let current = task.findings.iter().filter(|open| !open.resolved && open.heads == diff.heads);
    let rows = range.clone().zip(patch.tokens(range));
    html! {
        @for (index, tokens) in rows {
            @let row = &patch.rows[index];
            @let file = &patch.files[row.file];
            @match row.kind {
                RowKind::File => h2.file id={ "row-" (index) } { span { (text::one_line(&file.path)) } (counts(file.added, file.removed)) },
                RowKind::Hunk | RowKind::Note => p.hunk { (row.text) },
                _ => (line(cx, patch, index, &tokens)),
            }
            @for open in current.clone().filter(|open| patch.is_at(row, &open.comment)) { (finding(open, false)) }
        }
    }
}

fn line(cx: &PageContext, patch: &Patch, index: usize, tokens: &[Token]) -> Markup {
    let row @ Row { kind, old, new, .. } = &patch.rows[index];
    let number = row.line().unwrap_or_default();
    let numbers = html! { span data-number=[old] {} span data-number=[new] {} };
    // Each hunk has one tab stop. The arrow keys reach the other lines.
    let is_stop = index > 0 && patch.rows[index - 1].kind == RowKind::Hunk;
    let (class, name) = match kind {
        RowKind::Added => ("line added", "added line"),
        RowKind::Removed => ("line removed", "removed line"),
        _ => ("line", "line"),
    };
    html! {
        div class=(class) id={ "row-" (index) } {
            @if row.continues {
                span.numbers {}
            } @else if cx.may_act {
                button.numbers type="button" tabindex=[(!is_stop).then_some(-1)] data-file=(patch.path(row))
                    data-line=(number) data-removed[*kind == RowKind::Removed] aria-label={ "Comment on " (name) " " (number) } { (numbers) }
            } @else {
                span.numbers { (numbers) }
            }
            code {
                @for Token { kind, range } in tokens {
                    @match class_of(*kind) {
                        Some(class) => span class=(class) { (&row.text[range.clone()]) },
                        None => (&row.text[range.clone()]),
                    }
                }
            }
        }
    }
}

fn class_of(kind: TokenKind) -> Option<&'static str> {
    match kind {
        TokenKind::Plain => None,
        TokenKind::Comment => Some("t-comment"),
        TokenKind::Str => Some("t-text"),
        TokenKind::Constant => Some("t-constant"),
        TokenKind::Keyword => Some("t-keyword"),
        TokenKind::Name => Some("t-name"),
    }
}
