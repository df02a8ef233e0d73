//! Starting and stopping a task's jobs and runs.

use super::asks;
use super::event_recorder::PlanEventRecorder;
use crate::agent::AgentKind;
use crate::budget::Usage;
use crate::check::CheckTarget;
use crate::event::EventKind;
use crate::flow::{Step, StepKind};
use crate::id::JobId;
use crate::job::Job;
use crate::run::{Interruption, RequestAnswer, Run, RunKind, RunRecord, Turn, TurnAccess};
use crate::task::State;
use crate::task::{Activity, Delay, DelayCause, Task};
use crate::text;
use crate::world::{Policy, StepAgent, World};

const COMMAND_BYTES: usize = 1 << 10;

pub(crate) fn start_job(task: &mut Task, log: &mut PlanEventRecorder, job: Job) {
    // A task that looks at a busy base again is still waiting for it.
    let polls_base = matches!(
        job,
        Job::Compare
            | Job::Stage
            | Job::Assemble { .. }
            | Job::Confirm
            | Job::Publish
            | Job::Merge { .. }
            | Job::MergeRemote { .. }
            | Job::Resolve { .. }
            | Job::CopySnapshot
            | Job::PrepareCheck
    );
    task.delay.take_if(|delay| match delay.cause {
        DelayCause::BaseBusy => !polls_base,
        DelayCause::Backoff => delay.until <= log.now,
    });
    log.counters.job += 1;
    task.activity = Activity::Job { id: JobId(log.counters.job), job, abort: false };
}

/// Remembers a job that has stopped, if it must run again before anything else does.
pub(crate) fn leave_unfinished(task: &mut Task, job: Job) {
    if job.must_finish() {
        task.unfinished.get_or_insert(job);
    }
}

/// Forgets the job that is under way, if there is one. Its outcome will be ignored.
pub(crate) fn drop_job(task: &mut Task) {
    if let Some(job) = task.job().cloned() {
        task.activity = Activity::Idle;
        leave_unfinished(task, job);
    }
}

pub(crate) fn delay(task: &mut Task, delay: Delay) {
    task.delay = if task.is_final() { None } else { Some(delay) };
}

/// A turn of a new conversation, with no message yet.
pub(crate) fn new_turn(task: &Task, world: &World, agent: &StepAgent, access: TurnAccess) -> Turn {
    let policy = &world.policy;
    // A read-only turn is held to that by other means.
    let wanted = match access {
        TurnAccess::Write => world.mode_below_ancestors(task, agent.mode),
        TurnAccess::Read | TurnAccess::Review => agent.mode,
    };
    Turn {
        agent: agent.name.clone(),
        mode: policy.mode_for(&agent.name, wanted).unwrap_or(wanted.min(policy.max_mode)),
        by_person: false,
        access,
        resumes: None,
        after: None,
        has_conversation: false,
        offered: Vec::new(),
        answers: Vec::new(),
    }
}

pub(crate) fn start_agent(
    task: &mut Task,
    policy: &Policy,
    log: &mut PlanEventRecorder,
    turn: Turn,
    model: Option<String>,
) {
    let profile = policy.agents.get(&turn.agent);
    let in_terminal =
        turn.by_person || profile.is_some_and(|profile| profile.kind == AgentKind::Terminal);
    start_run(task, log, RunKind::Turn(turn));
    update_record(task, |record| {
        record.model = model;
        record.in_terminal = in_terminal;
    });
}

pub(crate) fn start_run(task: &mut Task, log: &mut PlanEventRecorder, work: RunKind) {
    let id = log.next_run_id();
    let step = run_label(task, &work).to_owned();
    let what = match &work {
        RunKind::Turn(turn) => turn.agent.clone(),
        RunKind::Check(script) | RunKind::Setup(script) | RunKind::Teardown(script) => {
            script.summary().to_owned()
        }
    };
    let script = match &work {
        RunKind::Turn(_) => None,
        RunKind::Check(script) | RunKind::Setup(script) | RunKind::Teardown(script) => Some(script),
    };
    let repo = script.and_then(|script| script.repo);
    let command = script.map(|_| text::head(&what, COMMAND_BYTES));
    let run = Run {
        id,
        work,
        started_at: log.now,
        host: None,
        process: None,
        cursor: 0,
        stop: None,
        unknown_since: None,
        pool_problem: None,
        turn_end: None,
        exit: None,
        tail: String::new(),
        blocks: Vec::new(),
    };
    // Most tasks have few runs, and a record is large.
    task.runs.reserve_exact(1);
    task.runs.push(RunRecord {
        id,
        step: step.clone(),
        started_at: log.now,
        ended_at: None,
        worker: None,
        host_pid: None,
        pid: None,
        conversation: run.turn().and_then(|turn| turn.resumes.clone()),
        outcome: None,
        agent: run.turn().map(|turn| turn.agent.clone()),
        model: None,
        in_terminal: false,
        usage: Usage::default(),
        imported: None,
        command,
        repo,
        exit_code: None,
        waited: None,
    });
    log.emit(task.id, EventKind::RunStarted { run: id, step, what });
    task.delay = None;
    task.activity = Activity::Run(Box::new(run));
}

/// The step that a run is listed under.
fn run_label<'a>(task: &'a Task, work: &RunKind) -> &'a str {
    let target = task.check.as_ref().map(|check| check.target);
    match (work, target, task.current_step()) {
        (RunKind::Turn(_), _, step) => step.map_or("work", |step| &step.name),
        (
            RunKind::Check(_),
            Some(CheckTarget::Work),
            Some(Step { name, kind: StepKind::Check { .. }, .. }),
        ) => name,
        (RunKind::Check(_), ..) => target.unwrap_or(CheckTarget::Work).as_str(),
        (RunKind::Setup(_), ..) => "setup",
        (RunKind::Teardown(_), ..) => "teardown",
    }
}

/// Changes the record of the current run.
pub(crate) fn update_record(task: &mut Task, change: impl FnOnce(&mut RunRecord)) {
    if let Some(record) = task.runs.last_mut() {
        change(record);
    }
}

pub(crate) fn stop_run(task: &mut Task, log: &mut PlanEventRecorder, why: Interruption) {
    if let Some(run) = task.run_mut() {
        run.stop.get_or_insert(why);
        asks::withdraw(task, log, |cause| cause.request().is_some());
    }
}

/// Answers a request that the running agent waits on.
pub(crate) fn answer_request(task: &mut Task, request: &str, verdict: RequestAnswer) {
    if let Some(turn) = task.turn_mut() {
        turn.answers.push((request.to_owned(), verdict));
    }
}

/// Adds to the live run's record the time for which it has just waited for a person.
pub(crate) fn count_waiting(task: &mut Task, log: &PlanEventRecorder) {
    if let Some(run) = task.run().filter(|_| task.status.state == State::NeedsYou) {
        let waited = log.now.duration_since(task.status_since.max(run.started_at)).unsigned_abs();
        update_record(task, |record| *record.waited.get_or_insert_default() += waited);
    }
}
