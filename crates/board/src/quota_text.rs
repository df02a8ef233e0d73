//! The wording of the quota meters.

use inspan_core::text;
use inspan_protocol::api::QuotaView;
use jiff::tz::TimeZone;

use crate::ColourRole;

pub struct QuotaMeter {
    /// The agent and the window.
    pub name: String,
    pub used_percent: u8,
    /// When it resets, and what the reserve does.
    pub note: String,
    pub colour: ColourRole,
}

impl QuotaMeter {
    pub fn new(quota: &QuotaView, zone: &TimeZone) -> Self {
        let QuotaView { agent, window, reserve_percent } = quota;
        let (colour, reserve) = match reserve_percent {
            _ if window.is_in_reserve(*reserve_percent) => {
                (ColourRole::Attention, "; no new task starts".to_owned())
            }
            0 => (ColourRole::Plain, String::new()),
            percent => (ColourRole::Plain, format!("; {percent}% is reserved")),
        };
        let reset = text::local_time(window.resets_at, zone, "%a %H:%M");
        Self {
            name: format!("{}, {}", text::one_line(agent), window.name()),
            used_percent: window.used_percent,
            note: format!("resets {reset}{reserve}"),
            colour: if window.used_percent >= 100 { ColourRole::Bad } else { colour },
        }
    }

    pub fn sentence(&self) -> String {
        format!("{} quota: {}% used, {}.", self.name, self.used_percent, self.note)
    }
}
