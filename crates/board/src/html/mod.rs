//! The web board's pages, as functions from API data to HTML.
//!
//! The scripts in `assets` fetch a page again whenever the daemon's change stream says so, and act
//! through the API. Each button carries its request in data attributes.

mod ask_card;
mod brief_page;
mod components;
mod diff_review;
mod goal_card;
mod home_page;
mod layout;
mod log_entry;
mod quota_meters;
mod schedules;
mod spending_page;
mod task;
mod task_form;
mod task_sidebar;
mod turns_tab;

pub use self::brief_page::brief;
pub use self::diff_review::diff_chunk;
pub use self::home_page::board;
pub use self::layout::{PageContext, error_page, shell, sign_in_page};
pub use self::log_entry::RenderedLogEntry;
pub use self::schedules::schedules;
pub use self::spending_page::usage;
pub use self::task::{Tab, task};
pub use self::task_form::{FormKind, form};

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
