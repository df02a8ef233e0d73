//! The web board's pages, as functions from API data to HTML.
//!
//! The scripts in `assets` fetch a page again whenever the daemon's change stream says so, and act
//! through the API. Each button carries its request in data attributes.

mod ask;
mod board;
mod brief;
mod components;
mod details;
mod form;
mod goal;
mod layout;
mod log;
mod quota;
mod review;
mod schedules;
mod task;
mod turns;
mod usage;

pub use self::board::board;
pub use self::brief::brief;
pub use self::form::{FormKind, form};
pub use self::layout::{PageContext, error_page, shell, sign_in_page};
pub use self::log::PageEntry;
pub use self::review::diff_chunk;
pub use self::schedules::schedules;
pub use self::task::{Tab, task};
pub use self::usage::usage;

/// The media type and the text of a file under `/assets`.
pub fn asset(name: &str) -> Option<(&'static str, &'static str)> {
    macro_rules! assets {
        ($($kind:literal: $($name:literal)+;)+) => {
            match name {
                $($($name => Some(($kind, include_str!(concat!("../../assets/", $name)))),)+)+
                _ => None,
            }
        };
    }
    assets! {
        "image/svg+xml": "icon.svg";
        "text/css; charset=utf-8": "base.css" "board.css" "task.css";
        "text/javascript; charset=utf-8":
            "actions.js" "decisions.js" "diff.js" "dom.js" "drafts.js" "form.js" "keys.js" "live.js"
            "log.js" "main.js" "morph.js" "page.js" "review.js" "click-guard.js" "stream.js"
            "terminal.js" "token.js" "typed.js"
            "brief.js" "files.js" "preview.js";
    }
}
