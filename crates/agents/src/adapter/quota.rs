//! Reading the quota windows that an agent reports.

use inspan_core::quota::QuotaWindow;
use inspan_core::run::RunEvent;
use jiff::Timestamp;
use serde_json::Value;

use super::HostEffect;

/// The windows that were reported last.
#[derive(Default)]
pub(crate) struct LastReportedQuota(Vec<QuotaWindow>);

impl LastReportedQuota {
    /// Agents repeat their windows with each request, and only a change is worth a journal entry.
    pub(crate) fn update(&mut self, windows: Vec<QuotaWindow>) -> Option<HostEffect> {
        let is_news = !windows.is_empty() && windows != self.0;
        self.0.clone_from(&windows);
        is_news.then_some(HostEffect::Event(RunEvent::Quota { windows }))
    }

    /// When the last of the windows that are used up resets.
    pub(crate) fn full_until(&self) -> Option<Timestamp> {
        let full = self.0.iter().filter(|window| window.used_percent >= 100);
        full.map(|window| window.resets_at).max()
    }
}

/// `resets_at` is in seconds. The percentage is rounded down, so that 100 means used up.
pub(crate) fn window(minutes: u32, percent: f64, resets_at: &Value) -> Option<QuotaWindow> {
    let resets_at = Timestamp::from_second(resets_at.as_i64()?).ok()?;
    // 0.29 × 100 is a little under 29 in floating point.
    let used_percent = (percent + 1e-6).clamp(0.0, 100.0) as u8;
    Some(QuotaWindow { minutes, used_percent, resets_at })
}
