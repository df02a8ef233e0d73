//! The benchmark's table, in Markdown.

use std::fmt;
use std::time::Duration;

#[derive(Clone, Copy)]
pub(super) enum Figure {
    Time(Duration),
    Bytes(f64),
    PerSecond(f64),
    Count(f64),
}

#[derive(Clone, Copy)]
pub(super) enum Target {
    None,
    /// At most this many times the baseline.
    Ratio(f64),
    AtMost(Figure),
}

pub(super) fn heading() {
    let cores = std::thread::available_parallelism().map_or(0, usize::from);
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    println!("{cores} cores of {}\n", model.map_or("an unknown processor", |(_, name)| name));
    println!(
        "| Work | Median | Beside | | Ratio | Target | Holds |\n|---|--:|---|--:|--:|---|---|"
    );
}

pub(super) fn median(mut times: Vec<Duration>) -> Figure {
    times.sort_unstable();
    Figure::Time(times[times.len() / 2])
}

pub(super) fn row(work: &str, figure: Figure, beside: Option<(&str, Figure)>, target: Target) {
    let ratio = beside.map(|(_, other)| figure.value() / other.value());
    let (target, holds) = match target {
        Target::None => (String::new(), None),
        Target::Ratio(most) => (format!("≤ {most}×"), ratio.map(|ratio| ratio <= most)),
        Target::AtMost(most) => (format!("≤ {most}"), Some(figure.value() <= most.value())),
    };
    let (name, other) = beside.map(|(name, other)| (name, other.to_string())).unwrap_or_default();
    let ratio = ratio.map(|ratio| format!("{ratio:.2}×")).unwrap_or_default();
    let holds = holds.map_or("", |holds| if holds { "yes" } else { "**no**" });
    println!("| {work} | {figure} | {name} | {other} | {ratio} | {target} | {holds} |");
}

/// Ten times the work should cost no more than ten times as much.
pub(super) fn growth(work: &str, whole: Figure, tenth: Figure) {
    row(&format!("Growth: {work}"), whole, Some(("a tenth", tenth)), Target::Ratio(10.0));
}

impl Figure {
    pub(super) fn mebibytes(count: f64) -> Self {
        Self::Bytes(count * f64::from(1 << 20))
    }

    pub(super) fn value(self) -> f64 {
        match self {
            Self::Time(time) => time.as_secs_f64(),
            Self::Bytes(value) | Self::PerSecond(value) | Self::Count(value) => value,
        }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.value();
        let (value, unit) = match self {
            Self::Time(_) if value >= 1.0 => (value, " s"),
            Self::Time(_) if value >= 1e-3 => (value * 1e3, " ms"),
            Self::Time(_) => (value * 1e6, " µs"),
            Self::Bytes(_) if value >= 500e3 => (value / f64::from(1 << 20), " MiB"),
            Self::Bytes(_) => (value / 1024.0, " KiB"),
            Self::PerSecond(_) => (value, " a second"),
            Self::Count(_) => (value, ""),
        };
        let decimals = [10.0, 100.0].iter().filter(|bound| value < **bound).count();
        write!(f, "{value:.decimals$}{unit}")
    }
}
