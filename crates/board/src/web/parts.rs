//! The small things that pages are made of.

use crate::{Control, Tone, cancel_question};
use inspan_core::{CommitId, Finding, Refusal, TaskId, text};
use inspan_protocol::board::Section;
use jiff::Timestamp;
use maud::{Markup, Render, html};

use crate::web::PageContext;

#[derive(Clone, Copy)]
pub(crate) enum Icon {
    Check,
    Down,
    Edit,
    Plus,
    Up,
}

impl Render for Icon {
    fn render(&self) -> Markup {
        let path = match self {
            Self::Check => "M3 8.5l3.2 3.2L13 4.5",
            Self::Down => "M8 3v10M4 9l4 4 4-4",
            Self::Edit => "M3 13l.7-3.2 7-7 2.5 2.5-7 7zM9.5 4l2.5 2.5",
            Self::Plus => "M8 3v10M3 8h10",
            Self::Up => "M8 13V3M4 7l4-4 4 4",
        };
        html! { svg.icon viewBox="0 0 16 16" aria-hidden="true" { path d=(path) {} } }
    }
}

/// A button that makes a request of the API.
#[derive(Default)]
pub(crate) struct Post<'a> {
    /// Without one, it goes to `/v1/actions`.
    pub(crate) route: Option<String>,
    pub(crate) body: String,
    pub(crate) class: &'a str,
    /// The key under which the text of the nearest field goes into the body.
    pub(crate) text: Option<&'a str>,
    pub(crate) needs_text: bool,
    pub(crate) confirm: Option<String>,
    /// For one that shows only an icon.
    pub(crate) label: Option<String>,
}

impl Post<'_> {
    pub(crate) fn of(action: &inspan_protocol::api::Action) -> Self {
        Self { body: serde_json::to_string(action).unwrap_or_default(), ..Self::default() }
    }

    pub(crate) fn button(self, content: impl Render) -> Markup {
        html! {
            button type="button" class={ "button " (self.class) }
                data-post=(self.route.as_deref().unwrap_or("/v1/actions")) data-body=(self.body)
                data-text=[self.text] data-needs-text[self.needs_text] data-confirm=[self.confirm]
                aria-label=[&self.label] title=[&self.label]
            { (content) }
        }
    }
}

pub(crate) fn control(control: Control, task: TaskId) -> Markup {
    let is_grave = control == Control::Cancel;
    let confirm = is_grave.then(|| cancel_question(task));
    let class = if is_grave { "quiet" } else { "" };
    Post { class, confirm, ..Post::of(&control.action(task)) }.button(control.label())
}

pub(crate) fn tone(tone: Tone) -> &'static str {
    match tone {
        Tone::Plain => "plain",
        Tone::Strong => "strong",
        Tone::Dim => "dim",
        Tone::Good => "good",
        Tone::Bad => "bad",
        Tone::Attention => "attention",
        Tone::Active => "active",
    }
}

/// As a query spells it.
pub(crate) fn word(section: Section) -> String {
    serde_json::to_string(&section).unwrap_or_default().replace('"', "")
}

/// inspan's own words, in which one pair of backticks marks code. With more, they may be part of a
/// command, and all stay.
pub(crate) fn prose(words: &str) -> Markup {
    let words = text::printable(words);
    match words.split('`').collect::<Vec<_>>()[..] {
        [before, code, after] => html! { (before) code { (code) } (after) },
        _ => html! { (words) },
    }
}

pub(crate) fn sentence(words: &str) -> String {
    let is_name = words.starts_with("inspan");
    let (first, rest) =
        words.split_at(words.chars().next().filter(|_| !is_name).map_or(0, char::len_utf8));
    format!("{}{}.", first.to_uppercase(), rest.trim_end_matches('.'))
}

/// A refusal and its remedy, as two sentences.
pub(crate) fn explained(refusal: &Refusal) -> Markup {
    html! { (prose(&sentence(&refusal.message))) " " (prose(&sentence(&refusal.remedy))) }
}

impl PageContext {
    /// A script keeps it current.
    pub(crate) fn age(&self, since: Timestamp) -> Markup {
        html! {
            time.age datetime=(since.strftime("%FT%TZ")) title=(self.moment(since)) {
                (crate::age(since, self.now))
            }
        }
    }

    pub(crate) fn moment(&self, time: Timestamp) -> String {
        self.zone.to_datetime(time).strftime("%-d %b, %H:%M:%S").to_string()
    }
}

/// Commits, as a request names them.
pub(crate) fn joined<'a>(heads: impl Iterator<Item = &'a CommitId>) -> String {
    heads.map(CommitId::as_str).collect::<Vec<_>>().join(",")
}

pub(crate) fn empty(heading: &str, more: Markup) -> Markup {
    html! { div.empty { h2 { (heading) } (more) } }
}

pub(crate) fn finding(finding: &Finding, with_place: bool) -> Markup {
    let remark = &finding.remark;
    let (own, state) = crate::finding_standing(finding);
    html! {
        div.finding {
            header {
                span class={ "pill " (tone(own)) } { (state) }
                @if let Some(place) = remark.place().filter(|_| with_place) { code { (text::one_line(&place)) } }
                span.dim { "from " (finding.step.as_deref().unwrap_or("you")) }
            }
            p { (text::printable(&remark.title)) }
        }
    }
}
