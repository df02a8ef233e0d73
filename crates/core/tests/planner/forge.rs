//! Waiting for a pull request or an issue, and the deadline of each wait.

use std::time::Duration;

use inspan_core::forge::*;
use inspan_core::job::*;
use inspan_core::landing::*;
use inspan_core::planner_input::*;
use inspan_core::task::*;
use inspan_core::*;

use crate::harness::{Planner, commit, new_task};

const TASK: TaskId = TaskId(1);
const MINUTE: Duration = Duration::from_secs(60);
const FORGE_TIMEOUT: Duration = Duration::from_secs(6 * 3_600);
const TEAM_TIMEOUT: Duration = Duration::from_secs(7 * 24 * 3_600);

fn added(merge: Option<MergeMethod>) -> Planner {
    let mut new = new_task();
    new.settings.land = LandMethod::Pr;
    new.settings.auto_land = true;
    new.settings.pull.merge = merge;
    let mut planner = Planner::default();
    planner.add(new);
    planner
}

/// A task with `--merge`, whose pull request has just opened.
fn published() -> Planner {
    let mut planner = added(Some(MergeMethod::Squash));
    planner.run(TASK);
    planner
}

/// Shows the pull request as green, but for `change`.
fn show(planner: &mut Planner, change: impl FnOnce(&mut PullRequestSnapshot)) {
    let mut observed =
        PullRequestSnapshot::new(commit("work-1"), commit("base"), Mergeability::Clean);
    observed.passed.push("quick".into());
    change(&mut observed);
    let update = ForgeUpdate::Pull { url: "URL".into(), observed: Box::new(observed) };
    planner.observe(TASK, ExecutorReport::Forge(update));
}

/// Lets time pass until the task asks or has a job, and returns how long that took.
fn wait(planner: &mut Planner) -> Duration {
    let start = planner.now;
    while planner.task(TASK).asks.is_empty() && planner.activity(TASK) == "idle" {
        planner.skip_to_deadline();
        planner.feed(PlannerInput::Wake).unwrap();
    }
    planner.now.duration_since(start).unsigned_abs()
}

#[test]
fn green_checks_must_stay_the_same_before_a_merge() {
    let mut planner = published();
    planner.now += 5 * MINUTE;
    show(&mut planner, |_| {});
    assert_eq!(planner.activity(TASK), "idle", "one quick check is not enough");
    planner.now += MINUTE / 2;
    show(&mut planner, |seen| seen.passed.push("slow".into()));
    assert_eq!((wait(&mut planner), planner.activity(TASK).as_str()), (MINUTE, "Merge"));
}

#[test]
fn every_wait_for_a_pull_request_ends_in_an_ask_that_closes_by_itself() {
    type Change = fn(&mut PullRequestSnapshot);
    let cases: [(Change, Duration, &str); 4] = [
        (|seen| seen.pending.push("slow".into()), FORGE_TIMEOUT, "its checks: slow"),
        (|seen| seen.inconclusive.push("slow (stale)".into()), MINUTE, "no result: slow (stale)"),
        (|seen| seen.mergeability = Mergeability::Unknown, FORGE_TIMEOUT, "can be merged"),
        (|seen| seen.hold = Some("is a draft".into()), TEAM_TIMEOUT, "is a draft"),
    ];
    for (change, timeout, words) in cases {
        let mut planner = published();
        show(&mut planner, change);
        assert_eq!(wait(&mut planner), timeout, "{words}");
        assert!(planner.ask(TASK).question.contains(words), "{:?}", planner.ask(TASK));
        planner.answer(TASK, "retry");
        assert_eq!(wait(&mut planner), timeout.max(FORGE_TIMEOUT), "{words}");
        show(&mut planner, |_| {});
        assert_eq!(planner.task(TASK).asks, [], "{words}");
    }
    assert_eq!(wait(&mut published()), FORGE_TIMEOUT, "the forge never shows the push");

    let mut planner = added(None);
    planner.run(TASK);
    show(&mut planner, |_| {});
    assert_eq!(wait(&mut planner), TEAM_TIMEOUT, "the team never merges it");
}

#[test]
fn a_merge_that_stays_refused_or_queued_asks_once_however_often_the_base_moves() {
    let refused = MergeResult::Refused("protected".into());
    for (result, timeout) in
        [(refused, TEAM_TIMEOUT), (MergeResult::Queued, FORGE_TIMEOUT + MINUTE)]
    {
        let mut planner = published();
        show(&mut planner, |_| {});
        let mut waited = wait(&mut planner);
        while planner.task(TASK).asks.is_empty() {
            planner.end_job(TASK, JobOutcome::Merge(result.clone(), 0));
            waited += wait(&mut planner);
        }
        assert_eq!(waited, timeout);
        let ask = planner.ask(TASK).id;
        planner.now += 60 * MINUTE;
        show(&mut planner, |seen| seen.base = commit("newer"));
        assert_eq!(planner.ask(TASK).id, ask);
    }
}

#[test]
fn an_outage_asks_after_its_deadline_whether_a_poll_or_a_job_meets_it() {
    let mut planner = published();
    show(&mut planner, |seen| seen.hold = Some("is a draft".into()));
    for message in ["it answered 500", "it answered 503"] {
        let problem = ForgeProblem { message: message.into(), needs_person: false };
        planner.observe(TASK, ExecutorReport::Forge(ForgeUpdate::Problem(Some(problem))));
        planner.now += MINUTE;
    }
    assert_eq!(wait(&mut planner), FORGE_TIMEOUT - 2 * MINUTE);
    planner.observe(TASK, ExecutorReport::Forge(ForgeUpdate::Problem(None)));
    assert_eq!(planner.task(TASK).asks, []);

    let mut planner = added(None);
    for asks in [0, 0, 1] {
        planner.feed(PlannerInput::Wake).unwrap();
        planner.run_until(TASK, "Publish");
        planner.end_job_with(TASK, Err(LandingObstacle::Outage("it is down".into()).into()));
        assert_eq!(planner.task(TASK).asks.len(), asks);
        planner.now += FORGE_TIMEOUT / 2;
    }
}

#[test]
fn a_blocking_issue_asks_after_its_deadline() {
    let mut new = new_task();
    new.spec.blockers.push(Issue { name: "#1".into(), url: "BLOCKER".into(), project: None });
    let mut planner = Planner::default();
    planner.add(new);
    assert_eq!(wait(&mut planner), TEAM_TIMEOUT);
    assert!(planner.ask(TASK).question.contains("BLOCKER"));
    planner.answer(TASK, "start");
    assert_eq!(planner.activity(TASK), "Resolve");
}

#[test]
fn a_closed_pull_request_is_polled_for_a_time_and_its_reopening_reopens_the_task() {
    let mut planner = published();
    let close = |planner: &mut Planner| {
        show(planner, |seen| seen.state = PullState::Closed);
        planner.world.evict_settled();
        assert!(planner.task(TASK).is_final() && planner.task(TASK).needs_forge_sync());
    };
    close(&mut planner);
    planner.command(Command::PullsReopened(TASK)).unwrap();
    assert_eq!(planner.status(TASK), (State::Waiting, Some("pull_request")));

    close(&mut planner);
    let closed_at = planner.now;
    planner.skip_to_deadline();
    planner.feed(PlannerInput::Wake).unwrap();
    assert_eq!(planner.now, closed_at + TEAM_TIMEOUT);
    assert!(!planner.task(TASK).must_stay_loaded());
    planner.command(Command::PullsReopened(TASK)).unwrap();
    assert!(planner.task(TASK).is_final());
}
