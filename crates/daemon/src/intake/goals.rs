//! Checking a goal's settings, and trying its metric before anything is paid for.

use inspan_core::budget::Budget;
use inspan_core::goal::{Goal, GoalSettings, MetricValue};
use inspan_core::schedule::Schedule;
use inspan_core::workspace_script::Script;
use inspan_core::{Environment, UserError, input_limits, text};
use inspan_protocol::api::GoalRequest;

use super::Intake;
use crate::setup_trial::{SetupTrial, TrialProgressListener, TrialStepResult};

const LONGEST_NAME: usize = 64;
const OUTPUT_BYTES: usize = 300;

pub(super) fn named(request: &GoalRequest) -> Result<Goal, UserError> {
    let name = request.name.clone().unwrap_or_default();
    let is_plain = name.starts_with(|c: char| c.is_alphanumeric())
        && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    if !is_plain || name.len() > LONGEST_NAME {
        return Err(UserError::bad_input(
            format!("`{}` is not a name for a goal", text::subject(&name)),
            "give one word of up to 64 letters, digits, - and _, and the goal itself with --file",
        ));
    }
    Ok(Goal::new(name, GoalSettings::default()))
}

impl Intake {
    /// Applies `request` to the schedule's goal. Returns warnings.
    pub(super) fn amend_goal(
        &self,
        schedule: &mut Schedule,
        request: GoalRequest,
        environment: &Environment,
    ) -> Result<Vec<String>, UserError> {
        let Some(mut goal) = schedule.goal.clone() else {
            if request == GoalRequest::default() {
                return Ok(Vec::new());
            }
            let message = format!("schedule {} is not a goal", schedule.id);
            return Err(UserError::bad_input(message, "add one with `inspan goal add`"));
        };
        let old = goal.settings;
        goal.settings = GoalSettings {
            metric: request
                .metric
                .clone()
                .or(old.metric)
                .filter(|metric| !metric.trim().is_empty()),
            better: request.better.unwrap_or(old.better),
            target: request.target.or(old.target.filter(|_| !request.no_target)),
            weekly_budget: request.weekly_budget_micro_usd.unwrap_or(old.weekly_budget),
            max_open: request.max_open.unwrap_or(old.max_open),
        };
        must_be_usable(&goal.settings)?;
        let mut warnings = Vec::from_iter(self.check_budget(schedule, &request)?);
        if request.metric.is_some() {
            goal.value = None;
        }
        if let Some(metric) = goal.settings.metric.as_ref().filter(|_| request.metric.is_some()) {
            goal.value = self.try_metric(schedule, metric, environment, &mut warnings)?;
            let met = goal.value.filter(|value| goal.settings.is_met_by(*value));
            // Most likely the metric should rise.
            if let Some((value, target)) = met.zip(goal.settings.describe_target())
                && request.better.is_none()
                && goal.rounds.is_empty()
            {
                return Err(UserError::bad_input(
                    format!("the metric is {value}, which meets the target of {target} already"),
                    "give --better higher if it should rise, or another --target",
                ));
            }
        }
        schedule.goal = Some(goal);
        Ok(warnings)
    }

    /// A budget that cannot be counted is refused if it was asked for, and otherwise warned of.
    fn check_budget(
        &self,
        schedule: &Schedule,
        request: &GoalRequest,
    ) -> Result<Option<String>, UserError> {
        let name = &schedule.settings.agent;
        let budget = Budget { micro_usd: Some(1), ..Budget::default() };
        if self.config.in_force().profile(name)?.agent.can_enforce(budget) {
            return Ok(None);
        }
        let why = format!("the agent {name} reports no cost, so the weekly budget cannot limit it");
        let remedy = "give its profile `input_price` and `output_price`, or use --token-budget or --time-limit for each round";
        match request.weekly_budget_micro_usd {
            Some(_) => Err(UserError::bad_input(why, remedy)),
            None => Ok(Some(format!("{why}; {remedy}"))),
        }
    }

    /// `None` if it cannot be tried here as a round would run it. The first round then asks if it
    /// fails.
    fn try_metric(
        &self,
        schedule: &Schedule,
        metric: &str,
        environment: &Environment,
        warnings: &mut Vec<String>,
    ) -> Result<Option<MetricValue>, UserError> {
        let mut not_tried = |why: &str| {
            warnings.push(format!("the metric is first measured in the next round, because {why}"));
            Ok(None)
        };
        let source = match &schedule.spec.repos[..] {
            [source] if schedule.settings.pool.is_none() => source.clone(),
            _ => return not_tried("it runs in a pool, or in several repositories"),
        };
        let trial = SetupTrial {
            home: self.files.home(),
            config: &self.config.in_force(),
            environment,
            source,
            check: Some(MetricValue::script_for(metric)),
            sandbox: schedule.spec.flags.sandbox,
        };
        let mut last = LastTrialStepResult(None);
        if let Err(error) = trial.run(&mut last) {
            return not_tried(&error.message);
        }
        let Some(TrialStepResult { step: "check", exit, output, blocks, .. }) = last.0 else {
            return not_tried("the setup failed; `inspan init` shows why");
        };
        match MetricValue::read(&exit, &output) {
            Ok(value) => Ok(Some(value)),
            Err(_) if !blocks.is_empty() => {
                not_tried("it needs something that the sandbox asks you about")
            }
            Err(why) => {
                let output = text::tail(
                    &text::command_line(&MetricValue::without_mark(&output)),
                    OUTPUT_BYTES,
                );
                let output = text::non_empty(output).map(|output| format!(": {output}"));
                Err(UserError::bad_input(
                    format!(
                        "the metric `{}` {why}{}",
                        text::subject(metric),
                        output.unwrap_or_default()
                    ),
                    "make it print the number on a line by itself, as `… | wc -l` does, and send harmless messages to 2>/dev/null; it runs at the top of the repository, on what is committed",
                ))
            }
        }
    }
}

fn must_be_usable(settings: &GoalSettings) -> Result<(), UserError> {
    match &settings.metric {
        Some(metric) => input_limits::check_word("metric", metric)?,
        None if settings.target.is_some() => {
            return Err(UserError::bad_input(
                "a target needs a metric",
                "give --metric CMD too, or --no-target",
            ));
        }
        None => {}
    }
    if settings.max_open == 0 || settings.weekly_budget == 0 {
        return Err(UserError::bad_input(
            "with no open task, or no budget, a goal can do nothing",
            "give a number over 0, or use `inspan goal pause`",
        ));
    }
    Ok(())
}

struct LastTrialStepResult(Option<TrialStepResult>);

impl TrialProgressListener for LastTrialStepResult {
    fn starts(&mut self, _: &'static str, _: &Script) {}

    fn prints(&mut self, _: &str) {}

    fn ends(&mut self, result: TrialStepResult) {
        self.0 = Some(result);
    }
}
