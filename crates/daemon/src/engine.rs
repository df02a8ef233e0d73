//! The one thread that runs the planner and writes the store.
//!
//! Inputs that arrive together share a transaction. A change is published only once it is on disk.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use inspan_core::planner_input::{Command, CommandReply, ExecutorReport, PlannerInput};
use inspan_core::trace::Span;
use inspan_core::{TaskId, UserError, World, plan};
use inspan_store::{ChangeRecords, Store, StoreError};
use inspan_sys::{Home, IoContext};
use jiff::Timestamp;
use tokio::sync::{mpsc::UnboundedSender, oneshot, watch};

use crate::live_config::LiveConfig;
use crate::log_errors::LogErrorExt;
use crate::state_reader::StateReader;
use crate::task_env_and_attachments::read_environment;

const MAX_BATCH: usize = 256;
const STORE_RETRY: Duration = Duration::from_secs(1);
/// Timers stop while the machine sleeps, so the wall clock is checked at least this often.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

type CommandReplyResult = Result<CommandReply, UserError>;

/// Sends inputs to the engine's thread.
#[derive(Clone)]
pub(crate) struct EngineHandle {
    inbox: mpsc::Sender<QueuedInput>,
}

struct QueuedInput {
    input: PlannerInput,
    /// The client's request id for a command.
    request: Option<String>,
    done: oneshot::Sender<CommandReplyResult>,
}

impl QueuedInput {
    fn wake() -> Self {
        Self { input: PlannerInput::Wake, request: None, done: oneshot::channel().0 }
    }

    fn answer(self, answer: CommandReplyResult) {
        // The sender may have stopped waiting.
        let _ = self.done.send(answer);
    }
}

struct EngineThread {
    home: Arc<Home>,
    store: Store,
    config: LiveConfig,
    world: watch::Sender<Arc<World>>,
    settled: UnboundedSender<TaskId>,
    write_error: watch::Sender<Option<UserError>>,
}

/// A batch's changes, before they are stored.
struct UnsavedChanges {
    /// As stored, with the tasks that were loaded for the batch.
    before: World,
    after: World,
    records: ChangeRecords,
}

impl EngineHandle {
    /// Each task that has settled is sent to `settled`.
    pub(crate) fn start(
        store: Store,
        home: Arc<Home>,
        config: LiveConfig,
        settled: UnboundedSender<TaskId>,
    ) -> Result<(Self, StateReader), UserError> {
        let policy = Arc::new(config.in_force().policy.clone());
        let mut world = World { policy, ..store.world()? };
        let last_task = home.highest_task_id();
        if world.counters.task < last_task {
            tracing::warn!("the database has lost tasks; `inspan doctor` finds their work");
            world.counters.task = last_task;
        }
        let (world, worlds) = watch::channel(Arc::new(world));
        let (write_error, write_errors) = watch::channel(None);
        let state = StateReader::open(Arc::clone(&home), worlds, write_errors)?;
        let (inbox, messages) = mpsc::channel();
        let thread = EngineThread { home, store, config, world, settled, write_error };
        let builder = std::thread::Builder::new().name("engine".to_owned());
        builder.spawn(move || thread.run(&messages)).at("start", "the engine")?;
        let engine = Self { inbox };
        engine.wake();
        Ok((engine, state))
    }

    pub(crate) async fn command(
        &self,
        command: Command,
        request: Option<String>,
    ) -> CommandReplyResult {
        self.send(PlannerInput::Command(command), request).await.unwrap_or_else(|_| {
            Err(UserError::failure("the daemon's engine has stopped", "see `inspan daemon log`"))
        })
    }

    /// Returns once the observation is stored, for however long the store keeps failing.
    pub(crate) async fn observe(&self, task: TaskId, observation: ExecutorReport) {
        if self.send(PlannerInput::Observation(task, observation), None).await.is_err() {
            std::future::pending().await
        }
    }

    /// Makes the planner look again, as after the config has changed.
    pub(crate) fn wake(&self) {
        // If the engine has stopped, the daemon is stopping too.
        let _ = self.inbox.send(QueuedInput::wake());
    }

    /// The receiver fails if the engine has stopped.
    fn send(
        &self,
        input: PlannerInput,
        request: Option<String>,
    ) -> oneshot::Receiver<CommandReplyResult> {
        let (done, answer) = oneshot::channel();
        let _ = self.inbox.send(QueuedInput { input, request, done });
        answer
    }
}

impl EngineThread {
    fn run(mut self, inbox: &mpsc::Receiver<QueuedInput>) {
        let mut batch: Vec<QueuedInput> = Vec::new();
        let mut deadline = None;
        loop {
            let until =
                |at: Timestamp| at.duration_since(Timestamp::now()).try_into().unwrap_or_default();
            let wait = if batch.is_empty() {
                deadline.map_or(Duration::MAX, |at| LONGEST_WAIT.min(until(at)))
            } else {
                STORE_RETRY
            };
            match inbox.recv_timeout(wait) {
                Ok(message) => batch.push(message),
                Err(RecvTimeoutError::Timeout) if batch.is_empty() => {
                    batch.push(QueuedInput::wake())
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            batch.extend(inbox.try_iter().take(MAX_BATCH));

            let now = Timestamp::now();
            match self.process(&batch, now) {
                Ok(answers) => {
                    self.write_error.send_replace(None);
                    deadline = self.world.borrow().deadline(now);
                    for (message, answer) in batch.drain(..).zip(answers) {
                        message.answer(answer);
                    }
                }
                // A command fails, and its caller can try again. An observation waits until it is stored.
                Err(error) => {
                    let user_error = UserError::from(error);
                    if self.write_error.send_replace(Some(user_error.clone())).as_ref()
                        != Some(&user_error)
                    {
                        tracing::error!("cannot store changes: {user_error}");
                    }
                    for message in batch
                        .extract_if(.., |message| matches!(message.input, PlannerInput::Command(_)))
                    {
                        message.answer(Err(user_error.clone()));
                    }
                }
            }
        }
    }

    fn process(
        &mut self,
        batch: &[QueuedInput],
        now: Timestamp,
    ) -> Result<Vec<CommandReplyResult>, StoreError> {
        let before = World::clone(&self.world.borrow());
        let after =
            World { policy: Arc::new(self.config.in_force().policy.clone()), ..before.clone() };
        let mut transaction = UnsavedChanges { before, after, records: ChangeRecords::default() };
        let answers = batch.iter().map(|message| self.apply(message, &mut transaction, now));
        let answers = answers.collect::<Result<_, _>>()?;

        let UnsavedChanges { before, mut after, mut records } = transaction;
        self.hide_secrets(&mut records.spans, &after);
        self.store.commit(&before, &after, &records)?;
        if after.counters.task != before.counters.task {
            self.save_last_task_id(after.counters.task);
        }
        let mut settled = after.tasks.changed_since(&before.tasks);
        settled.retain(|id| after.tasks.if_loaded(*id).is_some_and(|task| task.is_settled()));
        after.evict_settled();
        self.world.send_replace(Arc::new(after));
        // The cleaner reads the published world, so this comes after it.
        for id in settled {
            self.settled.send(id).or_log("tell the cleaner of a settled task");
        }
        Ok(answers)
    }

    fn apply(
        &self,
        message: &QueuedInput,
        transaction: &mut UnsavedChanges,
        now: Timestamp,
    ) -> Result<CommandReplyResult, StoreError> {
        if let Some(request) = &message.request
            && let Some(reply) =
                transaction.records.replies.get(request).cloned().or(self.store.reply(request)?)
        {
            return Ok(Ok(reply));
        }
        if let PlannerInput::Command(command) = &message.input {
            self.load_for(command, transaction)?;
        }
        Ok(plan(&transaction.after, message.input.clone(), now).map(|plan| {
            for (task, bug) in plan.bugs {
                tracing::error!(%task, "the planner has failed: {bug}");
            }
            transaction.after = plan.world;
            let records = &mut transaction.records;
            records.events.extend(plan.events);
            records.spans.extend(plan.spans);
            records.artifacts.extend(plan.artifacts);
            records.replies.extend(message.request.clone().map(|id| (id, plan.reply.clone())));
            plan.reply
        }))
    }

    /// Keeps ids from being used again if the database is lost.
    fn save_last_task_id(&self, id: u32) {
        let path = self.home.last_task_id();
        std::fs::write(&path, id.to_string()).at("write", &path).or_log("save the last task id");
    }

    /// The planner cannot do this, because it does not know a task's environment.
    fn hide_secrets(&self, spans: &mut [Span], world: &World) {
        let mut environments = BTreeMap::new();
        for span in spans {
            let environment = environments.entry(span.task).or_insert_with(|| {
                let task = world.tasks.if_loaded(span.task?)?;
                read_environment(&self.home.environment(&task.token, &task.environment)).ok()
            });
            span.hide_secrets(environment.get_or_insert_default());
            span.shorten();
        }
    }

    /// Loads the settled tasks that a command is about.
    fn load_for(
        &self,
        command: &Command,
        transaction: &mut UnsavedChanges,
    ) -> Result<(), StoreError> {
        let mut ids = command.names();
        for key in command.keys() {
            ids.extend(self.store.tasks_with_key(key)?);
        }
        for id in transaction.before.load(ids, |id| self.store.task(id))? {
            transaction.after.tasks.insert(Arc::clone(&transaction.before.tasks[&id]));
        }
        Ok(())
    }
}
