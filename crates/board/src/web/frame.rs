//! What is around every page.

use inspan_core::Refusal;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use maud::{DOCTYPE, Markup, html};

use crate::web::parts::{Icon, explained, prose, sentence};

#[derive(Clone, Debug)]
pub struct PageContext {
    pub open_asks: usize,
    /// False for an observer, who is shown no controls.
    pub may_act: bool,
    pub now: Timestamp,
    pub zone: TimeZone,
    /// Whether it is to update a page that is open already.
    pub is_refresh: bool,
}

/// The part of the site that a page is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Area {
    Board,
    Schedules,
    Usage,
    Other,
}

impl PageContext {
    pub(crate) fn page(&self, title: &str, area: Area, main: Markup) -> String {
        let count =
            if self.open_asks > 0 { format!("({}) ", self.open_asks) } else { String::new() };
        let areas = [
            (Area::Board, "/", "Board"),
            (Area::Schedules, "/schedules", "Schedules"),
            (Area::Usage, "/usage", "Usage"),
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
                            @for (own, path, name) in areas {
                                a href=(path) aria-current=[(own == area).then_some("page")] {
                                    (name)
                                    @if own == Area::Board && self.open_asks > 0 {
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
                        p #offline hidden { "The daemon is away. This page will reconnect by itself." }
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

/// What a browser gets for any address. Its script keeps `token`, and fetches the page itself.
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

pub fn error_page(frame: &PageContext, refusal: &Refusal) -> String {
    let main = html! {
        div.empty {
            h1 { (prose(&sentence(&refusal.message))) }
            p { (prose(&sentence(&refusal.remedy))) }
            a.button href="/" { "Go to the board" }
        }
    };
    frame.page("Nothing here", Area::Other, main)
}

/// For a visitor who is not signed in.
pub fn sign_in_page(refusal: &Refusal) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head { (head("Sign in · inspan")) }
            body { main {
                h1 { "inspan" }
                p { (explained(refusal)) }
            } }
        }
    };
    page.into_string()
}
