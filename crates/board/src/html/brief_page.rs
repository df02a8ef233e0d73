//! The page of the brief.

use inspan_protocol::api::Brief;
use maud::{Markup, html};

use crate::html::components::{class_name, prose, review_link};
use crate::html::layout::NavItem;
use crate::html::{PageContext, quota_meters};
use crate::{BriefEntry, BriefSection, brief_sections, brief_summary};

pub fn brief(cx: &PageContext, brief: &Brief) -> String {
    let main = html! {
        h1 #brief data-slow { "Brief" }
        p { (brief_summary(brief, &cx.zone)) }
        @for section in brief_sections(brief) {
            div.group.brief {
                h2 class=(class_name(section.colour)) { (section.title) }
                ul { @for each in &section.entries { (entry(&section, each)) } }
            }
        }
        (quota_meters::meters(cx, &brief.quotas))
    };
    cx.page("Brief", NavItem::Brief, main)
}

fn entry(section: &BriefSection, entry: &BriefEntry) -> Markup {
    let id = entry.task;
    let link = if section.is_review {
        review_link(id, entry.was_sent_back)
    } else {
        format!("/tasks/{id}")
    };
    html! {
        li.task id={ "brief-" (id) } {
            a href=(link) data-from-brief {
                span.id { (id) }
                span.what {
                    span.title { (entry.title) }
                    span.why { (entry.facts) }
                    @for (colour, note) in &entry.notes { span class={ "note " (class_name(colour)) } { (prose(note)) } }
                }
            }
        }
    }
}
