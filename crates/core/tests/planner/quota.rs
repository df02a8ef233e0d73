//! Quota windows, the reserve, and running out of credit.

use inspan_core::agent::*;
use inspan_core::planner_input::*;
use inspan_core::quota::*;
use inspan_core::run::*;
use inspan_core::task::*;
use inspan_core::world::*;
use inspan_core::*;
use jiff::Timestamp;

use crate::harness::{Planner, new_task};

/// With a reserve of 20%. Each pair is an agent and its fallback.
fn planner(fallbacks: &[(&str, &str)]) -> Planner {
    let agents = ["a", "b", "c"].map(|name| {
        let fallback = fallbacks.iter().find(|(of, _)| *of == name).map(|(_, to)| (*to).into());
        (name.to_owned(), Agent { fallback, ..Agent::new(AgentKind::Acp, None) })
    });
    Planner::with_policy(Policy { quota_reserve: 20, agents: agents.into(), ..Policy::default() })
}

fn add(planner: &mut Planner, agent: &str) -> TaskId {
    let mut new = new_task();
    new.settings.agent = agent.into();
    planner.add(new)
}

fn journal(planner: &mut Planner, task: TaskId, event: RunEvent) {
    let run = planner.task(task).run().unwrap();
    let update = RunUpdate::Journal { seq: run.cursor + 1, event };
    let run = run.id;
    planner.observe(task, ExecutorReport::Run { run, update });
}

/// The clock starts at 0, and each window resets after its length.
fn report(planner: &mut Planner, task: TaskId, minutes: u32, used_percent: u8) {
    planner.run_until(task, "turn");
    let resets_at = Timestamp::from_second(60 * i64::from(minutes)).unwrap();
    let windows = vec![QuotaWindow { minutes, used_percent, resets_at }];
    journal(planner, task, RunEvent::Quota { windows });
}

fn run_out_of_credit(planner: &mut Planner, task: TaskId) {
    planner.run_until(task, "turn");
    let end = TurnEnd::OutOfCredit { message: "No credit".into() };
    journal(planner, task, RunEvent::TurnEnded { end });
    let run = planner.task(task).run().unwrap().id;
    planner
        .observe(task, ExecutorReport::Run { run, update: RunUpdate::Ended { rebooted: false } });
}

const HELD: (State, Option<&str>) = (State::Queued, Some("quota_reserve"));

#[test]
fn in_the_reserve_started_tasks_go_on_and_new_ones_wait_for_the_last_reset() {
    let mut planner = planner(&[]);
    let first = add(&mut planner, "a");
    report(&mut planner, first, QuotaWindow::WEEK, 79);
    let second = add(&mut planner, "a");
    report(&mut planner, first, QuotaWindow::WEEK, 80);
    report(&mut planner, first, QuotaWindow::FIVE_HOURS, 95);
    let third = add(&mut planner, "a");

    assert_eq!(planner.run_until(second, "turn"), ["Resolve", "Make"]);
    assert_eq!(
        planner.task(third).status.reason.as_deref().unwrap(),
        "The agent a has used 80% of its weekly quota, and quota_reserve keeps 20% for you; \
         it starts at 1970-01-08 00:00 UTC."
    );
    for _ in 0..2 {
        assert_eq!(planner.status(third), HELD);
        planner.skip_to_deadline();
        planner.feed(PlannerInput::Wake).unwrap();
    }
    assert_eq!(planner.activity(third), "Resolve");
}

#[test]
fn a_new_task_goes_to_the_first_fallback_with_room_and_waits_if_none_has_any() {
    let mut planner = planner(&[("a", "b"), ("b", "c"), ("c", "a")]);
    for expected in ["a", "b", "c"] {
        let task = add(&mut planner, "a");
        assert_eq!(planner.task(task).agent(), expected);
        report(&mut planner, task, QuotaWindow::FIVE_HOURS, 90);
    }
    let task = add(&mut planner, "a");
    assert_eq!((planner.task(task).agent(), planner.status(task)), ("a", HELD));
}

#[test]
fn out_of_credit_a_task_tries_each_fallback_once_and_then_asks() {
    let mut planner = planner(&[("a", "b"), ("b", "a")]);
    let task = add(&mut planner, "a");
    run_out_of_credit(&mut planner, task);
    assert_eq!(planner.task(task).agent(), "b");
    run_out_of_credit(&mut planner, task);
    assert_eq!(planner.ask(task).question, "The agent b cannot work: No credit.");
}
