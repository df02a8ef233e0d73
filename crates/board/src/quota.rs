//! The wording of the quota meters.

use inspan_core::text;
use inspan_protocol::api::QuotaView;
use jiff::tz::TimeZone;

use crate::Tone;

pub struct QuotaMeter {
    /// The agent and the window.
    pub name: String,
    pub used_percent: u8,
    /// When it resets, and what the reserve does.
    pub note: String,
    pub tone: Tone,
}

impl QuotaMeter {
    pub fn new(quota: &QuotaView, zone: &TimeZone) -> Self {
        let QuotaView { agent, window, reserve_percent } = quota;
        let (tone, reserve) = match reserve_percent {
            _ if window.is_in_reserve(*reserve_percent) => {
                (Tone::Attention, "; no new task starts".to_owned())
            }
            0 => (Tone::Plain, String::new()),
            percent => (Tone::Plain, format!("; {percent}% is reserved")),
        };
        let reset = text::local_time(window.resets_at, zone, "%a %H:%M");
        Self {
            name: format!("{}, {}", text::one_line(agent), window.name()),
            used_percent: window.used_percent,
            note: format!("resets {reset}{reserve}"),
            tone: if window.used_percent >= 100 { Tone::Bad } else { tone },
        }
    }

    pub fn sentence(&self) -> String {
        format!("{} quota: {}% used, {}.", self.name, self.used_percent, self.note)
    }
}
