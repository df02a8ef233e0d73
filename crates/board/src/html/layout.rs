//! The layout around every page, and the pages that have no content of their own.

use inspan_core::UserError;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use maud::{DOCTYPE, Markup, html};

use crate::html::components::{Icon, explained, prose, sentence};

#[derive(Clone, Debug)]
pub struct PageContext {
    pub open_asks: usize,
    /// False for an observer, who is shown no controls.
    pub may_act: bool,
    pub now: Timestamp,
    pub zone: TimeZone,
    /// Whether a script is fetching the page to update a copy that is already open.
    pub is_refresh: bool,
}

/// The entry of the navigation bar that a page belongs under.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NavItem {
    Board,
    Brief,
    Schedules,
    Usage,
    Other,
}

impl PageContext {
    /// A relative time, which a script keeps up to date.
    pub(crate) fn age(&self, since: Timestamp) -> Markup {
        html! {
            time.age datetime=(since.strftime("%FT%TZ")) title=(self.local_time(since)) {
                (crate::age(since, self.now))
            }
        }
    }

    pub(crate) fn local_time(&self, time: Timestamp) -> String {
        inspan_core::text::local_time(time, &self.zone, "%-d %b, %H:%M:%S")
    }
    pub(crate) fn page(&self, title: &str, current: NavItem, main: Markup) -> String {
        let count =
            if self.open_asks > 0 { format!("({}) ", self.open_asks) } else { String::new() };
        let nav_items = [
            (NavItem::Board, "/", "Board"),
            (NavItem::Brief, "/brief", "Brief"),
            (NavItem::Schedules, "/schedules", "Schedules"),
            (NavItem::Usage, "/usage", "Usage"),
        ];
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head { (head(&format!("{count}{title} · inspan"))) }
                body {
                    header #bar {
                        a.skip href="#main" { "Skip to the content" }
                        a.brand href="/" aria-label="inspan" {
                            img src="/assets/icon.svg" alt="" width="24" height="24";
                            span { "inspan" }
                        }
                        nav aria-label="Site" {
                            @for (item, path, name) in nav_items {
                                a href=(path) aria-current=[(item == current).then_some("page")] {
                                    (name)
                                    @if item == NavItem::Board && self.open_asks > 0 {
                                        span.count { (self.open_asks) span.unseen { " waiting for you" } }
                                    }
                                }
                            }
                        }
                        @if self.may_act {
                            a #new.button.primary href="/new" aria-label="New task" aria-keyshortcuts="n" {
                                (Icon::Plus) span { "New task" }
                            }
                        } @else {
                            span.pill { "Read-only" }
                        }
                    }
                    main #main tabindex="-1" { (main) }
                    div #notices role="status" {
                        p #offline hidden { "inspan does not answer. This page reconnects when the daemon is back. After `inspan web --off`, run `inspan web` and open its link." }
                    }
                }
            }
        };
        page.into_string()
    }
}

fn head(title: &str) -> Markup {
    html! {
        meta charset="utf-8";
        meta name="viewport" content="width=device-width, initial-scale=1";
        meta name="color-scheme" content="light dark";
        title { (title) }
        link rel="icon" href="/assets/icon.svg";
        @for sheet in ["base", "board", "task"] {
            link rel="stylesheet" href={ "/assets/" (sheet) ".css" };
        }
    }
}

/// The empty page that every navigation gets. Its script stores `token` and fetches the content.
pub fn shell(token: Option<&str>) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                (head("inspan"))
                @if let Some(token) = token { meta #token name="inspan-token" content=(token); }
                script type="module" src="/assets/main.js" {}
            }
            body { noscript { "This page needs JavaScript." } }
        }
    };
    page.into_string()
}

pub fn error_page(cx: &PageContext, error: &UserError) -> String {
    let main = html! {
        div.empty {
            h1 { (prose(&sentence(&error.message))) }
            p { (prose(&sentence(&error.remedy))) }
            a.button href="/" { "Go to the board" }
        }
    };
    cx.page("Nothing here", NavItem::Other, main)
}

/// The page for a visitor who is not signed in.
pub fn sign_in_page(error: &UserError) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head { (head("Sign in · inspan")) }
            body { main {
                h1 { "inspan" }
                p { (explained(error)) }
            } }
        }
    };
    page.into_string()
}
