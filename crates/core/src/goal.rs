//! A standing goal: a schedule whose tasks are leads, with what it remembers from round to round.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::id::TaskId;
use crate::string_enum::word_enum;
use crate::text;
use crate::workspace_script::Exit;

/// A goal asks after this many rounds in a row with no progress.
pub(crate) const ROUNDS_WITHOUT_PROGRESS: u32 = 3;
const ROUNDS_KEPT: usize = 200;
const OUTPUT_MARK: &str = "Standard output:";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Goal {
    pub name: String,
    pub settings: GoalSettings,
    /// The notes of its leads, which each hands on to the next.
    pub memory: Arc<str>,
    /// The newest rounds, oldest first.
    pub rounds: Vec<Round>,
    /// The metric's newest value, from a round or from when it was set.
    pub value: Option<MetricValue>,
    /// The first round that was measured with the present metric.
    pub metric_since: u32,
    /// The lines that a person has added to the memory since its lead read it.
    pub unread_lines: Vec<String>,
    /// The value that a round must beat to count as progress.
    pub best: Option<MetricValue>,
    pub rounds_without_progress: u32,
    /// A Monday, and what has been spent in the week that it begins.
    pub week: Option<(Date, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GoalSettings {
    /// A command that prints a number.
    pub metric: Option<String>,
    pub better: Better,
    pub target: Option<MetricValue>,
    /// In millionths of a dollar.
    pub weekly_budget: u64,
    /// How many of its tasks may be unfinished at once.
    pub max_open: usize,
}

word_enum! {
    /// Which way a metric should go.
    Better {
        Lower = "lower",
        Higher = "higher",
    }
}

/// One firing of a goal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Round {
    /// Counted from 1.
    pub number: u32,
    pub lead: TaskId,
    pub started_at: Timestamp,
    /// The metric on the base, before the round's work.
    pub metric: Option<MetricValue>,
    /// How many of its tasks have landed.
    pub landed: u32,
    pub cost_micro_usd: Option<u64>,
}

/// What became of a task that a goal's lead added.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct GoalTask {
    pub id: TaskId,
    pub round: u32,
    pub title: String,
    /// Such as `landed` or `cancelled`.
    pub outcome: String,
    /// Each time that a person or a reviewer turned it down, and why.
    pub rejections: Vec<String>,
}

/// A finite number.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize, ToSchema)]
pub struct MetricValue(f64);

impl Eq for MetricValue {}

impl MetricValue {
    pub fn get(self) -> f64 {
        self.0
    }

    /// A script that runs a metric, and prints its standard output after all else, below a mark.
    pub fn script_for(metric: &str) -> String {
        format!(
            "output=$(\n{metric}\n); status=$?; printf '\\n{OUTPUT_MARK}\\n%s\\n' \"$output\"; exit $status"
        )
    }

    /// The last line of standard output that is only a number. `grep -c` exits with 1 when it prints 0,
    /// and a linter does when it has findings, so that status is no failure. The error completes
    /// "the metric …".
    pub fn read(exit: &Exit, output: &str) -> Result<Self, String> {
        if !matches!(exit, Exit::Code(0 | 1)) {
            return Err(exit.describe());
        }
        let output = text::printable(output);
        let (errors, output) = output.split_once(OUTPUT_MARK).unwrap_or(("", &output));
        let last = output.lines().rev().find_map(|line| line.parse::<Self>().ok());
        match last {
            None => Err("printed no line that is only a number".to_owned()),
            // A pipeline has its last command's status, so `absent | wc -l` prints 0 and succeeds.
            Some(Self(0.0)) if !errors.trim().is_empty() => {
                Err("printed 0 but also wrote to standard error, so it may have failed".to_owned())
            }
            Some(value) => Ok(value),
        }
    }

    /// The output of [`Self::script_for`], for a person.
    pub fn without_mark(output: &str) -> String {
        text::join(output.split(OUTPUT_MARK).map(str::trim), "\n")
    }
}

impl FromStr for MetricValue {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = text.trim().trim_end_matches('%').parse::<f64>().ok();
        number
            .filter(|number| number.is_finite())
            .map(Self)
            .ok_or("expected a number, such as 0 or 92.5")
    }
}

impl fmt::Display for MetricValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Better {
    fn beats(self, value: MetricValue, other: MetricValue) -> bool {
        match self {
            Self::Lower => value < other,
            Self::Higher => value > other,
        }
    }
}

impl Default for GoalSettings {
    fn default() -> Self {
        Self {
            metric: None,
            better: Better::Lower,
            target: None,
            weekly_budget: 25_000_000,
            max_open: 3,
        }
    }
}

impl GoalSettings {
    pub fn is_met_by(&self, value: MetricValue) -> bool {
        self.target.is_some_and(|target| !self.better.beats(target, value))
    }

    /// `10 or lower`.
    pub fn describe_target(&self) -> Option<String> {
        Some(format!("{} or {}", self.target?, self.better))
    }
}

impl Goal {
    pub fn new(name: String, settings: GoalSettings) -> Self {
        Self {
            name,
            settings,
            memory: Arc::default(),
            rounds: Vec::new(),
            value: None,
            metric_since: 1,
            unread_lines: Vec::new(),
            best: None,
            rounds_without_progress: 0,
            week: None,
        }
    }

    /// `None` until the lead's round has begun, which is once the metric is known.
    pub fn round_of(&self, lead: TaskId) -> Option<&Round> {
        self.rounds.iter().rfind(|round| round.lead == lead)
    }

    pub(crate) fn round_mut(&mut self, lead: TaskId) -> Option<&mut Round> {
        self.rounds.iter_mut().rfind(|round| round.lead == lead)
    }

    pub(crate) fn next_round_number(&self) -> u32 {
        self.rounds.last().map_or(1, |round| round.number + 1)
    }

    /// Also judges the round before. With no metric, that made progress if it landed anything.
    pub(crate) fn begin_round(
        &mut self,
        lead: TaskId,
        now: Timestamp,
        metric: Option<MetricValue>,
    ) {
        let has_progressed = match (metric, self.best) {
            (Some(value), Some(best)) => self.settings.better.beats(value, best),
            (Some(_), None) => true,
            (None, _) => self.rounds.last().is_none_or(|round| round.landed > 0),
        };
        if has_progressed {
            self.best = metric;
            self.rounds_without_progress = 0;
        } else {
            self.rounds_without_progress += 1;
        }
        self.value = metric;
        let number = self.next_round_number();
        let round =
            Round { number, lead, started_at: now, metric, landed: 0, cost_micro_usd: None };
        self.rounds.push(round);
        self.rounds.drain(..self.rounds.len().saturating_sub(ROUNDS_KEPT));
    }

    pub(crate) fn is_met(&self, lead: TaskId) -> bool {
        let value = self.round_of(lead).and_then(|round| round.metric);
        value.is_some_and(|value| self.settings.is_met_by(value))
    }

    pub(crate) fn is_stalled(&self) -> bool {
        self.rounds_without_progress >= ROUNDS_WITHOUT_PROGRESS
    }

    pub fn spent_in(&self, monday: Date) -> u64 {
        self.week.filter(|(week, _)| *week == monday).map_or(0, |(_, spent)| spent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stalls_after(better: Better, values: &[f64]) -> bool {
        let mut goal = Goal::new(String::new(), GoalSettings { better, ..GoalSettings::default() });
        for value in values {
            goal.begin_round(TaskId(1), Timestamp::UNIX_EPOCH, Some(MetricValue(*value)));
        }
        goal.is_stalled()
    }

    #[test]
    fn only_a_new_best_value_is_progress() {
        assert!(!stalls_after(Better::Lower, &[9.0, 9.0, 9.0]));
        assert!(stalls_after(Better::Lower, &[9.0, 9.0, 9.0, 9.0]));
        assert!(stalls_after(Better::Lower, &[9.0, 10.0, 9.0, 10.0]));
        assert!(!stalls_after(Better::Lower, &[9.0, 9.0, 9.0, 8.0, 8.0, 8.0]));
        assert!(!stalls_after(Better::Higher, &[1.0, 2.0, 3.0, 4.0]));
    }

    #[test]
    fn a_metric_is_the_last_line_that_is_only_a_number() {
        let read =
            |code, output| MetricValue::read(&Exit::Code(code), output).map(MetricValue::get);
        assert_eq!(read(0, "3\n    12\r\nnpm notice\n"), Ok(12.0));
        assert_eq!(read(0, "92.5%"), Ok(92.5));
        assert_eq!(read(1, "0\n"), Ok(0.0));
        assert!(read(1, "error on line 3\nnan\ninf").is_err());
        assert_eq!(read(0, "99\nStandard output:\n\x1b[31m12\x1b[0m\n"), Ok(12.0));
        assert!(read(0, "grep: lib: No such file\nStandard output:\n0\n").is_err());
        assert_eq!(read(127, "0"), Err("exited with status 127".to_owned()));
    }
}
