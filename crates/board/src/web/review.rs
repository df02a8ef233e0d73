//! A task's changes, to comment on and decide about.
//!
//! The diff comes in chunks. The first is in the page, and a script fetches each other one as it
//! nears the screen.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::{CUT_DIFF_QUESTION, Patch, Row, RowKind, Token, TokenKind};
use inspan_core::text;
use inspan_protocol::api::Diff;
use inspan_protocol::view::TaskView;
use maud::{Markup, html};

use crate::web::PageContext;
use crate::web::parts::{empty, finding, joined, prose};

/// The style sheet gives an empty chunk the height of this many rows.
const CHUNK: usize = 200;
const FILES_LISTED: usize = 2_000;

fn digest(diff: &Diff) -> u64 {
    let mut hasher = DefaultHasher::new();
    diff.diff.hash(&mut hasher);
    hasher.finish()
}

/// The chunk that starts at row `from`; `None` if the diff is no longer the one that had `was`.
pub fn diff_chunk(
    frame: &PageContext,
    task: &TaskView,
    diff: &Diff,
    from: usize,
    was: u64,
) -> Option<String> {
    (digest(diff) == was)
        .then(|| chunk(frame, task, diff, &Patch::parse(&diff.diff), from).into_string())
}

pub(crate) fn review(frame: &PageContext, task: &TaskView, diff: Option<&Diff>) -> Markup {
    let approval = task.asks.iter().find(|ask| !ask.heads.is_empty());
    let heads = joined(task.row.repos.iter().filter_map(|repo| repo.head.as_ref()));
    html! {
        div #review data-heads=(heads) data-decidable[approval.is_some() && frame.may_act] {
            p #moved.callout.attention hidden data-keep {
                "The work has moved since this page was loaded. " a href="" { "Show it as it is now" }
            }
            @if let Some(ask) = approval {
                div #proposal.callout {
                    p { strong { (prose(&ask.question)) } }
                    @if let Some(summary) = &ask.detail { p.words { (text::printable(summary)) } }
                }
            }
            @match diff {
                Some(diff) => (changes(frame, task, diff, &heads)),
                None => div #diff data-keep {},
            }
        }
    }
}

fn changes(frame: &PageContext, task: &TaskView, diff: &Diff, heads: &str) -> Markup {
    let (patch, id) = (Patch::parse(&diff.diff), task.row.id);
    let (added, removed) =
        patch.files.iter().fold((0, 0), |sum, it| (sum.0 + it.added, sum.1 + it.removed));
    html! {
        div #diff data-keep data-heads=(heads) data-decides=(id) data-commit=(joined(diff.heads.iter())) data-chunk=(CHUNK)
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
                    @if diff.truncated { (cut_notice(diff, &patch)) }
                    div.chunk data-from="0" { (chunk(frame, task, diff, &patch, 0)) }
                    @for from in (CHUNK..patch.rows.len()).step_by(CHUNK) { div.chunk data-from=(from) {} }
                    @if diff.truncated { p.callout.attention { "The diff is cut here, at 16 MiB. git has the rest." } }
                }
            }
            @if !diff.heads.is_empty() {
                div #verdict.composer {
                    textarea rows="1" aria-label="A note to send back" placeholder="A note; or click a line's number" {}
                    button #reject.button type="button" data-send-back { "Send back" }
                    button #approve.button.primary type="button" data-approve data-confirm=[diff.truncated.then_some(CUT_DIFF_QUESTION)] { "Approve " (text::commits(&diff.heads)) }
                }
            }
        }
    }
}

fn cut_notice(diff: &Diff, patch: &Patch) -> Markup {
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

fn chunk(frame: &PageContext, task: &TaskView, diff: &Diff, patch: &Patch, from: usize) -> Markup {
    let range = from.min(patch.rows.len())..from.saturating_add(CHUNK).min(patch.rows.len());
    let current = task.findings.iter().filter(|it| !it.resolved && it.heads == diff.heads);
    let rows = range.clone().zip(patch.tokens(range));
    html! {
        @for (index, tokens) in rows {
            @let row = &patch.rows[index];
            @let file = &patch.files[row.file];
            @match row.kind {
                RowKind::File => h2.file id={ "row-" (index) } { span { (text::one_line(&file.path)) } (counts(file.added, file.removed)) },
                RowKind::Hunk | RowKind::Note => p.hunk { (row.text) },
                _ => (line(frame, patch, index, &tokens)),
            }
            @for it in current.clone().filter(|it| patch.is_at(row, &it.remark)) { (finding(it, false)) }
        }
    }
}

fn line(frame: &PageContext, patch: &Patch, index: usize, tokens: &[Token]) -> Markup {
    let row @ Row { kind, old, new, .. } = &patch.rows[index];
    let number = row.line().unwrap_or_default();
    let numbers = html! { span data-number=[old] {} span data-number=[new] {} };
    // One stop for Tab in each hunk. The arrow keys reach the other lines.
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
            } @else if frame.may_act {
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
        TokenKind::Text => Some("t-text"),
        TokenKind::Constant => Some("t-constant"),
        TokenKind::Keyword => Some("t-keyword"),
        TokenKind::Name => Some("t-name"),
    }
}
