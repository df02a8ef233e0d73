//! The page on which a task's changes are commented on, approved or sent back.
//!
//! The diff is split into chunks. The first is in the page, and a script fetches each of the others
//! as it nears the screen.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::{Patch, Row, RowKind, TRUNCATED_DIFF_QUESTION, Token, TokenKind, join_commits};
use inspan_core::text;
use inspan_protocol::api::Diff;
use inspan_protocol::api::DiffQuery;
use inspan_protocol::view::TaskView;
use maud::{Markup, html};

use crate::html::PageContext;
use crate::html::ask_card::commit_message;
use crate::html::components::control;
use crate::html::components::{empty, evidence, finding, prose};
use crate::{TaskButton, markdown};

/// The style sheet gives an empty chunk the height of this many rows.
const CHUNK: usize = 200;
const FILES_LISTED: usize = 2_000;
const TURNS_LINKED: usize = 8;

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
                    @if let Some(summary) = &ask.detail { div.summary tabindex="0" { (markdown::to_html(summary)) } }
                    (evidence(&ask.evidence_lines()))
                    (commit_message(cx, ask))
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
    let may_decide = task.asks.iter().any(|ask| !ask.heads.is_empty());
    let part = serde_urlencoded::to_string(diff.part).unwrap_or_default();
    let elsewhere = patch.place(diff).remove(&None).unwrap_or_default();
    let added = patch.files.iter().map(|file| file.added).sum();
    let removed = patch.files.iter().map(|file| file.removed).sum();
    let truncated = diff.truncated.then(|| TRUNCATED_DIFF_QUESTION.to_owned());
    let confirm =
        truncated.into_iter().chain(crate::verify_question(task)).reduce(|a, b| a + " " + &b);
    html! {
        div #diff data-keep data-heads=(heads) data-decides=(id) data-commit=(join_commits(&diff.heads)) data-chunk=(CHUNK)
            data-rows={ "/parts/" (id) "/diff?digest=" (digest(diff)) "&" (part) }
            data-partial[!diff.part.is_whole()] data-offered[may_decide]
        {
            div #outdated.parts {}
            div.parts {
                (parts(task, diff.part))
                @for each in elsewhere { (finding(each, cx.may_act.then_some(id))) }
                @if may_decide && diff.heads.is_empty() { (why_undecidable(cx, task, diff.part)) }
            }
            @if patch.files.is_empty() {
                (empty("No changes", html! { p { "What the agent changes shows here." } }))
            } @else {
                nav.files aria-label="Files" {
                    p { (text::count(patch.files.len(), "file")) " " (counts(added, removed)) }
                    @for (index, file) in patch.files.iter().enumerate().take(FILES_LISTED) {
                        a href={ "#row-" (file.start) } data-version=(version(&patch, index)) { span { (text::one_line(&file.path)) } (counts(file.added, file.removed)) }
                    }
                }
                div.patch {
                    p #current-file.file hidden {}
                    @if diff.heads.is_empty() && diff.part.turn.is_none() { p.callout { "This includes work that has yet to be committed and checked." } }
                    @if diff.truncated { (truncation_notice(diff, &patch)) }
                    div.chunk data-from="0" { (chunk(cx, task, diff, &patch, 0)) }
                    @for from in (CHUNK..patch.rows.len()).step_by(CHUNK) { div.chunk data-from=(from) {} }
                    @if diff.truncated { p.callout.attention { "The diff is cut here, at 16 MiB. git has the rest." } }
                }
            }
            @if !diff.heads.is_empty() {
                div #verdict.composer {
                    textarea rows="1" aria-label="A note to send back" placeholder="A note; or click a line's number" data-note=(id) data-save={ "note " (id) } {}
                    button #reject.button type="button" data-send-back { "Send back" }
                    button #approve.button.primary type="button" data-approve data-verified[!task.verify.is_empty()] data-confirm=[confirm] { "Approve " (text::commits(&diff.heads)) }
                }
            }
        }
    }
}

/// Links to the parts of the work that can be shown.
fn parts(task: &TaskView, shown: DiffQuery) -> Markup {
    let mut parts = vec![(DiffQuery::default(), "All changes".to_owned())];
    if task.was_sent_back {
        parts.push((DiffQuery::SINCE_REVIEW, "Since your review".to_owned()));
    }
    let linked = if task.turns.len() > 1 { TURNS_LINKED } else { 0 };
    for turn in task.turns.iter().rev().take(linked).rev() {
        parts.push((
            DiffQuery { since_review: false, turn: Some(turn.number) },
            format!("Turn {}", turn.number),
        ));
    }
    html! {
        @if parts.len() > 1 {
            nav.chips aria-label="Parts of the work" {
                @for (part, name) in parts {
                    a href={ "?" (serde_urlencoded::to_string(part).unwrap_or_default()) }
                        aria-current=[(part == shown).then_some("true")] { (name) }
                }
            }
        }
    }
}

/// The task asks for approval, but this diff is not of the commit that it asks about.
fn why_undecidable(cx: &PageContext, task: &TaskView, part: DiffQuery) -> Markup {
    html! {
        p.callout.attention.buttons {
            @if part.turn.is_some() {
                "This is an earlier turn. " a href="?" { "Show all changes to decide" }
            } @else {
                "The worktree was edited after the check, so it must be checked again first."
                @if cx.may_act { (control(TaskButton::Recheck, &task.row)) }
            }
        }
    }
}

/// Changes when a file's part of the diff does, so that the file is no longer marked as seen.
fn version(patch: &Patch, file: usize) -> u64 {
    let mut hasher = DefaultHasher::new();
    let rows = patch.rows[patch.files[file].start..].iter().take_while(|row| row.file == file);
    let changed = rows.filter(|row| !matches!(row.kind, RowKind::Context | RowKind::Hunk));
    changed.for_each(|row| (row.kind == RowKind::Added, &row.text).hash(&mut hasher));
    hasher.finish()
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
    let findings = patch.place(diff);
    let rows = range.clone().zip(patch.tokens(range));
    html! {
        @for (index, tokens) in rows {
            @let row = &patch.rows[index];
            @let file = &patch.files[row.file];
            @match row.kind {
                RowKind::File => div.file id={ "row-" (index) } {
                    h2 { (text::one_line(&file.path)) } (counts(file.added, file.removed))
                    @if cx.may_act {
                        button.button.quiet type="button" data-file=(file.path) data-line="" aria-label={ "Comment on " (text::one_line(&file.path)) } { "Comment" }
                    }
                    label { input type="checkbox" data-seen=(file.path) data-version=(version(patch, row.file)); "Seen" }
                },
                RowKind::Hunk | RowKind::Note => p.hunk { (row.text) },
                _ => (line(cx.may_act && (row.kind != RowKind::Removed || diff.part.is_whole()), patch, index, &tokens)),
            }
            @for each in findings.get(&Some(index)).into_iter().flatten() { (finding(each, cx.may_act.then_some(task.row.id))) }
        }
    }
}

fn line(takes_comment: bool, patch: &Patch, index: usize, tokens: &[Token]) -> Markup {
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
            } @else if takes_comment {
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
