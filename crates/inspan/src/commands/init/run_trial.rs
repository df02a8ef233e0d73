//! Prints the trial run of the setup and the check, with advice if one fails.

use std::io::{IsTerminal, Write, stderr};
use std::path::Path;

use inspan_core::sandbox::SandboxBlock;
use inspan_core::workspace_script::{Exit as Ending, Script};
use inspan_core::{UserError, text};
use inspan_daemon::setup_trial::{self, SetupTrial, TrialProgressListener, TrialStepResult};
use inspan_git::Repo;
use serde::Serialize;

use crate::printer::{self, BAD, DIM, GOOD, PLAIN, paint};
use crate::{Context, Exit, ExitResult};

const LINES_SHOWN: usize = 20;

#[derive(Serialize)]
pub(super) struct TrialReport {
    /// Whether a task could pass its check.
    passed: bool,
    /// Why the trial could not start or finish.
    error: Option<UserError>,
    steps: Vec<StepReport>,
}

#[derive(Serialize)]
struct StepReport {
    step: &'static str,
    command: String,
    detected: bool,
    passed: bool,
    seconds: f64,
    output: String,
    blocks: Vec<SandboxBlock>,
    changed: Vec<String>,
    /// What is wrong, and what to do.
    advice: Vec<String>,
}

struct ProgressPrinter<'a> {
    cx: &'a Context,
    /// The terminal's width, if there is one on which to show the latest line of output.
    width: Option<usize>,
    steps: Vec<StepReport>,
}

/// A failed trial is reported, but does not fail `init`: the config has already been written.
pub(super) fn run(repo: &Repo, dir: &Path, check: Option<String>, cx: &Context) -> TrialReport {
    let width = if stderr().is_terminal() && !cx.out.json { printer::width() } else { None };
    let mut progress = ProgressPrinter { cx, width, steps: Vec::new() };
    let error = try_base(repo, dir, check, &mut progress).err();
    if let Some(error) = &error {
        cx.out.info(format!("The base was not tried: {error}.\n  help: {}", error.remedy));
    }
    let passed = error.is_none() && progress.steps.iter().all(|step| step.passed);
    TrialReport { passed, error, steps: progress.steps }
}

fn try_base(
    repo: &Repo,
    dir: &Path,
    check: Option<String>,
    progress: &mut ProgressPrinter,
) -> Result<(), UserError> {
    let cx = progress.cx;
    let home = &cx.client.home;
    let config = &cx.config()?;
    let base = config.base(&repo.path).map(str::to_owned).or(cx.git().branch_at(dir)?);
    let base =
        base.ok_or_else(|| UserError::bad_input("HEAD is detached", "check a branch out"))?;
    let source = repo.clone().seen_from(dir).source(&base)?;
    let environment = &home.child_environment(cx.client.environment.clone());
    SetupTrial { sandbox: None, home, config, environment, source, check }.run(progress)
}

pub(crate) fn remove_trial(token: &str, cx: &Context) -> ExitResult {
    let config = cx.config().unwrap_or_default();
    setup_trial::remove_when_free(&cx.client.home, &config, &cx.client.environment, token)?;
    Ok(Exit::Success)
}

impl ProgressPrinter<'_> {
    fn replace_line(&self, line: &str) {
        if let Some(width) = self.width {
            // Half the width is enough even if every character is double-width.
            let max_chars = if line.is_ascii() { width } else { width / 2 };
            let line: String =
                text::one_line(line).chars().take(max_chars.saturating_sub(1)).collect();
            let _ = write!(stderr(), "\r\x1b[K");
            printer::prompt(&paint(DIM, line));
        }
    }
}

impl TrialProgressListener for ProgressPrinter<'_> {
    fn starts(&mut self, step: &'static str, script: &Script) {
        let origin = if script.is_detected { "detected " } else { "" };
        let command = text::subject(script.summary());
        self.cx.out.info(format!("Trying the {origin}{step} on the base: {command}"));
    }

    fn prints(&mut self, output: &str) {
        if let Some(line) = output.split(['\n', '\r']).rfind(|line| !line.trim().is_empty()) {
            self.replace_line(line);
        }
    }

    fn ends(&mut self, result: TrialStepResult) {
        self.replace_line("");
        let exited_ok = result.exit == Ending::Code(0);
        let step = StepReport {
            passed: exited_ok && (result.changed.is_empty() || result.step == "setup"),
            advice: advice(&result),
            step: result.step,
            command: result.script.summary().to_owned(),
            detected: result.script.is_detected,
            seconds: result.took.as_secs_f64(),
            output: result.output,
            blocks: result.blocks,
            changed: result.changed,
        };
        if !self.cx.out.json {
            let name = step.step;
            let seconds = step.seconds;
            if exited_ok {
                printer::note(&paint(GOOD, format!("The {name} passed in {seconds:.1} s.")));
            } else {
                // The sandbox writes its blocks into the output, and the advice repeats them.
                let is_advice = |line: &str| step.advice.iter().any(|advice| line.contains(advice));
                let lines: Vec<&str> =
                    step.output.lines().filter(|line| !is_advice(line)).collect();
                for line in &lines[lines.len().saturating_sub(LINES_SHOWN)..] {
                    printer::note(&paint(DIM, format!("  {line}")));
                }
                printer::note(&paint(BAD, format!("The {name} {}.", result.exit.describe())));
            }
            step.advice.iter().for_each(|line| printer::note(&paint(PLAIN, line)));
        }
        self.steps.push(step);
    }
}

fn advice(result: &TrialStepResult) -> Vec<String> {
    let TrialStepResult { step, script, exit, output, blocks, changed, .. } = result;
    let is_setup = *step == "setup";
    let files = text::listing(changed);
    let advice = match exit {
        Ending::Code(0) if changed.is_empty() => return Vec::new(),
        Ending::Code(0) if is_setup => format!(
            "It changed {files}, which would land with every task. Commit those changes, or have git ignore them."
        ),
        Ending::Code(0) => format!(
            "It changed {files}, so every task would be sent back. Commit those changes, or choose a check \
             that leaves tracked files alone."
        ),
        _ if !blocks.is_empty() => return blocks.iter().map(SandboxBlock::to_string).collect(),
        _ if let Some(program) = script.missing_program(exit, output) => {
            let other_way = if is_setup { "" } else { ", or have `setup` in the config install it" };
            format!("`{program}` is not on PATH. Install it{other_way}.")
        }
        Ending::TimedOut => format!("Raise `{step}_timeout` in the config."),
        _ if script.is_detected => {
            "No task can start until that is fixed. To run another command, set `setup` in the config; \
             `setup = \"\"` runs none."
                .to_owned()
        }
        _ if is_setup => "No task can start until that is fixed, or `setup` is changed.".to_owned(),
        _ => "Each task would have to fix that before it lands. A task sees only committed files, and those \
              that `copy` names. It gets a variable with a secret only if `sandbox_env` names it. \
              `inspan init --check CMD` sets another check."
            .to_owned(),
    };
    vec![advice]
}
