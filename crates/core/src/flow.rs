//! The steps that a task goes through, as data.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flow {
    pub name: String,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub name: String,
    pub kind: StepKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    Work,
    Check,
    Approve,
    Land,
}

impl Flow {
    /// The default flow: work, check, approve, land.
    pub fn code() -> Self {
        let steps = [
            ("work", StepKind::Work),
            ("check", StepKind::Check),
            ("approve", StepKind::Approve),
            ("land", StepKind::Land),
        ];
        let steps = steps.map(|(name, kind)| Step { name: name.to_owned(), kind });
        Self { name: "code".to_owned(), steps: steps.into() }
    }

    /// Where work goes back to from step `from`: the nearest work step at or before it.
    pub fn work_before(&self, from: usize) -> usize {
        let earlier = &self.steps[..self.steps.len().min(from + 1)];
        earlier.iter().rposition(|step| step.kind == StepKind::Work).unwrap_or(0)
    }
}
