//! The one thread that runs the planner and writes the store.
//!
//! Inputs that arrive together share a transaction. Nobody hears of a change before it is on disk.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use inspan_core::{Command, Input, Observation, Refusal, Reply, Span, Task, TaskId, World, plan};
use inspan_store::{Records, Store, StoreError};
use inspan_sys::{At, Home};
use jiff::Timestamp;
use tokio::sync::{mpsc::UnboundedSender, oneshot, watch};

use crate::inputs;
use crate::live_config::LiveConfig;

const BATCH: usize = 256;
const STORE_RETRY: Duration = Duration::from_secs(1);
/// Timers stand still while the machine sleeps, and deadlines do not.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

type Answer = Result<Reply, Refusal>;

pub(crate) struct Engine {
    inbox: mpsc::Sender<Errand>,
    trouble: watch::Receiver<Option<Refusal>>,
}

struct Errand {
    input: Input,
    /// The client's id for a command.
    request: Option<String>,
    done: oneshot::Sender<Answer>,
}

struct Thread {
    home: Home,
    store: Store,
    config: Arc<LiveConfig>,
    world: watch::Sender<Arc<World>>,
    retire: UnboundedSender<TaskId>,
    trouble: watch::Sender<Option<Refusal>>,
}

/// A batch's changes, before they are stored.
struct Transaction {
    /// As stored, with the tasks that were loaded for the batch.
    before: World,
    after: World,
    records: Records,
}

impl Engine {
    /// Each task that has settled is sent to `retire`.
    pub(crate) fn start(
        store: Store,
        home: Home,
        config: Arc<LiveConfig>,
        retire: UnboundedSender<TaskId>,
    ) -> Result<(Self, watch::Receiver<Arc<World>>), Refusal> {
        let policy = Arc::new(config.in_force().policy.clone());
        let mut world = World { policy, ..store.world()? };
        let last_task = home.highest_task_id();
        if world.counters.task < last_task {
            tracing::warn!("the database has lost tasks; `inspan doctor` finds their work");
            world.counters.task = last_task;
        }
        let (world, worlds) = watch::channel(Arc::new(world));
        let (trouble, troubles) = watch::channel(None);
        let (inbox, errands) = mpsc::channel();
        let thread = Thread { home, store, config, world, retire, trouble };
        let builder = std::thread::Builder::new().name("engine".to_owned());
        builder.spawn(move || thread.run(&errands)).at("start", "the engine")?;
        let engine = Self { inbox, trouble: troubles };
        engine.wake();
        Ok((engine, worlds))
    }

    pub(crate) async fn command(&self, command: Command, request: Option<String>) -> Answer {
        self.send(Input::Command(command), request).await.unwrap_or_else(|_| {
            Err(Refusal::failure("the daemon's engine has stopped", "see `inspan daemon log`"))
        })
    }

    /// Returns once it is stored, however long the store fails.
    pub(crate) async fn observe(&self, task: TaskId, observation: Observation) {
        if self.send(Input::Observation(task, observation), None).await.is_err() {
            std::future::pending().await
        }
    }

    pub(crate) fn wake(&self) {
        drop(self.send(Input::Wake, None));
    }

    /// Why the last write failed, if it did.
    pub(crate) fn trouble(&self) -> Option<Refusal> {
        self.trouble.borrow().clone()
    }

    fn send(&self, input: Input, request: Option<String>) -> oneshot::Receiver<Answer> {
        let (done, answer) = oneshot::channel();
        let _ = self.inbox.send(Errand { input, request, done });
        answer
    }
}

impl Thread {
    fn run(mut self, inbox: &mpsc::Receiver<Errand>) {
        let mut batch: Vec<Errand> = Vec::new();
        let mut deadline = None;
        loop {
            let until =
                |at: Timestamp| at.duration_since(Timestamp::now()).try_into().unwrap_or_default();
            let wait = match batch.is_empty() {
                true => deadline.map_or(Duration::MAX, |at| LONGEST_WAIT.min(until(at))),
                false => STORE_RETRY,
            };
            match inbox.recv_timeout(wait) {
                Ok(errand) => batch.push(errand),
                Err(RecvTimeoutError::Timeout) if batch.is_empty() => {
                    batch.push(Errand {
                        input: Input::Wake,
                        request: None,
                        done: oneshot::channel().0,
                    });
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            batch.extend(inbox.try_iter().take(BATCH));

            let now = Timestamp::now();
            match self.process(&batch, now) {
                Ok(answers) => {
                    self.trouble.send_replace(None);
                    deadline = self.world.borrow().deadline(now);
                    batch
                        .drain(..)
                        .zip(answers)
                        .for_each(|(errand, it)| drop(errand.done.send(it)));
                }
                // A person can be told to try again. What the executor saw is kept until it is stored.
                Err(error) => {
                    let refusal = Refusal::from(error);
                    if self.trouble.send_replace(Some(refusal.clone())).as_ref() != Some(&refusal) {
                        tracing::error!("cannot store changes: {refusal}");
                    }
                    for errand in batch.extract_if(.., |it| matches!(it.input, Input::Command(_))) {
                        let _ = errand.done.send(Err(refusal.clone()));
                    }
                }
            }
        }
    }

    fn process(&mut self, batch: &[Errand], now: Timestamp) -> Result<Vec<Answer>, StoreError> {
        let before = World::clone(&self.world.borrow());
        let after =
            World { policy: Arc::new(self.config.in_force().policy.clone()), ..before.clone() };
        let mut transaction = Transaction { before, after, records: Records::default() };
        let answers = batch.iter().map(|errand| self.apply(errand, &mut transaction, now));
        let answers = answers.collect::<Result<_, _>>()?;

        let Transaction { before, mut after, mut records } = transaction;
        self.censor(&mut records.spans, &after);
        self.store.commit(&before, &after, &records)?;
        let changed =
            |task: &&Arc<Task>| before.tasks.get(&task.id).is_none_or(|it| !Arc::ptr_eq(it, task));
        let settled = after.tasks.values().filter(|task| task.is_settled()).filter(changed);
        let settled: Vec<TaskId> = settled.map(|task| task.id).collect();
        after.forget_settled();
        self.world.send_replace(Arc::new(after));
        // Only now would the janitor find them settled.
        for id in settled {
            let _ = self.retire.send(id);
        }
        Ok(answers)
    }

    fn apply(
        &self,
        errand: &Errand,
        open: &mut Transaction,
        now: Timestamp,
    ) -> Result<Answer, StoreError> {
        if let Some(request) = &errand.request
            && let Some(reply) =
                open.records.replies.get(request).cloned().or(self.store.reply(request)?)
        {
            return Ok(Ok(reply));
        }
        if let Input::Command(command) = &errand.input {
            self.load_for(command, open)?;
        }
        Ok(plan(&open.after, errand.input.clone(), now).map(|plan| {
            for (task, bug) in plan.bugs {
                tracing::error!(%task, "the planner has failed: {bug}");
            }
            open.after = plan.world;
            let records = &mut open.records;
            records.events.extend(plan.events);
            records.spans.extend(plan.spans);
            records.artifacts.extend(plan.artifacts);
            records.replies.extend(errand.request.clone().map(|id| (id, plan.reply.clone())));
            plan.reply
        }))
    }

    /// The planner knows no task's environment, and so not its secrets.
    fn censor(&self, spans: &mut [Span], world: &World) {
        let mut environments = BTreeMap::new();
        for span in spans {
            let environment = environments.entry(span.task).or_insert_with(|| {
                let task = world.tasks.get(&span.task?)?;
                inputs::read_environment(&self.home.environment(&task.token, &task.environment))
                    .ok()
            });
            span.hide_secrets(environment.get_or_insert_default());
            span.shorten();
        }
    }

    /// Brings back the settled tasks that a command is about.
    fn load_for(&self, command: &Command, open: &mut Transaction) -> Result<(), StoreError> {
        let mut ids = command.names();
        for key in command.keys() {
            ids.extend(self.store.tasks_with_key(key)?);
        }
        for id in open.before.recall(ids, |id| self.store.task(id))? {
            open.after.tasks.insert(id, Arc::clone(&open.before.tasks[&id]));
        }
        Ok(())
    }
}
