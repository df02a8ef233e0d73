//! The host's main loop: from the start of the process to the end of its last descendant.

mod messages;
mod sandbox;
mod still;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Duration;

use inspan_agents::{Adapter, Decoder, Effect};
use inspan_core::allow::Allowed;
use inspan_core::{Exit, Request, RunEvent, TurnEnd, Usage, Verdict, text};
use inspan_protocol::host::{Driver, FromHost, Launch, Snapshot, ToHost, VERSION};
use inspan_sandbox::SandboxDir;
use inspan_sys::{RunPlace, faults, files};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use self::messages::Progress;
use self::still::Looks;
use crate::child::Child;
use crate::confinement::Confinement;
use crate::console;
use crate::journal::Journal;
use crate::limits::Limits;
use crate::log::{Log, WRITE_RETRY};
use crate::terminal::Terminal;
use crate::viewers::{Call, ViewerId, Viewers};

/// For an interrupted agent to end its turn.
const INTERRUPT_GRACE: Duration = Duration::from_secs(2);
/// For an agent whose turn is over to exit.
const EXIT_GRACE: Duration = Duration::from_secs(5);
/// For one in a terminal, which will not exit by itself, to save its conversation.
const TERMINAL_GRACE: Duration = Duration::from_millis(500);
/// Of a message or of an agent's text, in the journal.
const TEXT_BYTES: usize = 256 << 10;

pub(crate) struct Host {
    log: Log,
    adapter: Box<dyn Adapter>,
    child: Child,
    confinement: Option<Confinement>,
    /// Whether its whole process is one command: a script, or a `command` agent.
    is_script: bool,
    errors: Decoder,
    allowed: Allowed,
    /// Requests that wait for a person. Silence is no stall while there is one.
    asks: BTreeSet<String>,
    messages: BTreeMap<String, Progress>,
    turn_is_over: bool,
    /// Why the host is ending the run, if it is.
    cause: Option<Exit>,
    limits: Limits,
    terminal: Option<Terminal>,
    looks: Looks,
    /// When to stop waiting for the process to exit by itself.
    patience_ends: Option<Instant>,
    sweep: Option<JoinHandle<()>>,
}

impl Host {
    pub(crate) async fn run(
        place: &RunPlace,
        mut launch: Launch,
        journal: Journal,
        listener: std::os::unix::net::UnixListener,
    ) -> io::Result<()> {
        let mut children = signal(SignalKind::child())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut log = Log::new(journal, Viewers::listen(listener)?);
        log.record(RunEvent::Starting { version: VERSION });
        if log.journal.is_behind() {
            return Err(io::Error::other("its journal cannot be written"));
        }
        let started =
            Confinement::start(&mut launch, &SandboxDir(place.scratch())).and_then(|confinement| {
                sandbox::lead_inside(&mut launch, place)?;
                Ok((confinement, Child::spawn(&launch, &place.scratch())?))
            });
        let adapter = inspan_agents::adapter(&launch.driver, &launch.cwd, files::resolve);
        let (confinement, (child, terminal)) = match started {
            Ok(started) => started,
            Err(exit) => return log.close(exit).await,
        };
        faults::point("host-after-spawn");
        let mut host = Self::begin(launch, log, adapter, child, terminal);
        host.confinement = confinement;

        let exit = loop {
            let wake = host.next_deadline();
            tokio::select! {
                _ = children.recv() => if let Some(exit) = host.child.reap() { break exit },
                _ = terminate.recv() => host.stop(Exit::Stopped),
                call = host.log.viewers.next_call() => host.call(call),
                Some(news) = async { Some(host.confinement.as_mut()?.next().await) } => host.sandbox_news(news),
                bytes = host.child.output.next() => host.read(&bytes),
                bytes = host.child.errors.next() => host.read_errors(&bytes),
                () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => host.wake(),
            }
        };
        host.end(exit).await
    }

    fn begin(
        launch: Launch,
        log: Log,
        adapter: Box<dyn Adapter>,
        child: Child,
        terminal: Option<Terminal>,
    ) -> Self {
        let mut host = Self {
            limits: Limits::new(&launch),
            log,
            adapter,
            child,
            confinement: None,
            is_script: matches!(launch.driver, Driver::Script | Driver::Command),
            errors: Decoder::default(),
            allowed: launch.allowed,
            asks: BTreeSet::new(),
            messages: BTreeMap::new(),
            turn_is_over: false,
            cause: None,
            terminal,
            looks: Looks::default(),
            patience_ends: None,
            sweep: None,
        };
        if let Some(process) = host.child.id.clone() {
            host.log.record(RunEvent::Started { process });
        }
        launch.notices.into_iter().for_each(|text| host.log.record(RunEvent::Notice { text }));
        launch.messages.into_iter().for_each(|letter| host.deliver(letter, None));
        host.adapt(|adapter, out| adapter.begin(out));
        host
    }

    async fn end(mut self, exit: Exit) -> io::Result<()> {
        self.child.output.rest().iter().for_each(|bytes| self.read(bytes));
        self.child.errors.rest().iter().for_each(|bytes| self.read_errors(bytes));
        self.paint();
        let exit = self.cause.clone().unwrap_or(exit);
        self.adapt(|adapter, out| adapter.exited(&exit, out));
        if let Some(terminal) = &self.terminal {
            self.log.record(RunEvent::Output { text: terminal.screen.all_text() + "\n" });
        }
        self.turn_is_over = true;
        faults::point("host-after-turn");
        self.end_sandbox().await?;

        let mut sweep =
            self.sweep.take().or_else(|| (!self.child.is_alone()).then(|| self.child.end_family()));
        while let Some(ending) = &mut sweep {
            tokio::select! {
                swept = ending => sweep = swept.map(|()| None)?,
                call = self.log.viewers.next_call() => self.call(call),
            }
        }
        self.child.reap();
        self.refuse_offered();
        self.log.close(exit).await
    }

    fn adapt<T>(&mut self, step: impl FnOnce(&mut dyn Adapter, &mut Vec<Effect>) -> T) -> T {
        let mut effects = Vec::new();
        let result = step(self.adapter.as_mut(), &mut effects);
        for effect in effects {
            match effect {
                Effect::Write(text) => self.child.write(text),
                Effect::CloseInput => self.child.close_input(),
                Effect::Paste(text) => {
                    if let Some(terminal) = &mut self.terminal {
                        terminal.look_soon();
                        self.child.write(terminal.keys_for(&text));
                    }
                }
                Effect::HookReply { hook, output } => {
                    self.log.viewers.send(&[ViewerId(hook)], &FromHost::HookReply { output })
                }
                Effect::Delta(text) => self.log.viewers.delta(&text),
                Effect::Context { used, window } => {
                    if self.limits.becomes_crowded(used, window) {
                        self.log.record(RunEvent::Crowded { tokens: used });
                    }
                }
                Effect::Event(event) => {
                    self.progress();
                    self.event(event);
                }
            }
        }
        result
    }

    fn event(&mut self, mut event: RunEvent) {
        match &mut event {
            RunEvent::Asked { request, about: Request::Permission { wish, .. } }
                if self.allowed.covers(wish) || wish.is_delegation() =>
            {
                return self.answer(request, Verdict::Allow);
            }
            RunEvent::Asked { request, .. } => drop(self.asks.insert(request.clone())),
            RunEvent::Settled { request } if !self.asks.remove(request) => return,
            RunEvent::Usage(usage) if *usage == Usage::default() => return,
            RunEvent::Usage(usage) => *usage = self.limits.spend(*usage),
            RunEvent::TurnEnded { .. } if self.turn_is_over => return,
            RunEvent::Text { text } | RunEvent::Message { text, .. } => {
                *text = text::head(text, TEXT_BYTES)
            }
            RunEvent::TurnEnded { end } => {
                if self.cause.is_some() {
                    *end = TurnEnd::Interrupted;
                }
                self.turn_is_over = true;
                let grace = if self.terminal.is_some() { TERMINAL_GRACE } else { EXIT_GRACE };
                self.patience_ends.get_or_insert(Instant::now() + grace);
            }
            _ => {}
        }
        self.limits.set_waiting(!self.asks.is_empty());
        self.log.record(event.clone());
        if let RunEvent::ToolResult { .. } = event {
            self.record_blocks();
        }
        if let RunEvent::Message { id, delivery, .. } = event {
            self.taken(id, delivery);
        }
    }

    fn read(&mut self, bytes: &[u8]) {
        self.limits.note_output();
        match self.terminal.as_mut().map(|terminal| terminal.feed(bytes)) {
            Some(fed) => {
                self.child.write(fed.answers);
                self.log.viewers.show(&fed.shown);
            }
            None => self.adapt(|adapter, out| adapter.read(bytes, out)),
        }
    }

    fn is_ending(&self) -> bool {
        self.cause.is_some() || self.turn_is_over
    }

    fn read_errors(&mut self, bytes: &[u8]) {
        let text = self.errors.text(bytes);
        self.log.record(RunEvent::Output { text });
    }

    fn call(&mut self, call: Call) {
        match call {
            Call::Frame(viewer, frame) => self.frame(viewer, frame),
            Call::Paint(viewer, display) => {
                self.log.viewers.show_on(viewer, display);
                self.paint();
            }
            Call::Join(joiner) => {
                let terminal = self.terminal.as_ref().filter(|_| joiner.wants_all());
                let snapshot = Snapshot {
                    version: VERSION,
                    pid: self.child.id.as_ref().map(|id| id.pid),
                    partial: self.log.viewers.partial().to_owned(),
                    terminal: terminal.map(|it| it.screen.state()),
                };
                self.log.viewers.welcome(joiner, &self.log.journal, snapshot);
            }
        }
    }

    fn paint(&self) {
        if let Some(terminal) = &self.terminal {
            self.log.viewers.paint(|| console::painting(&terminal.screen.state()));
        }
    }

    fn frame(&mut self, viewer: ViewerId, frame: ToHost) {
        match frame {
            ToHost::Deliver(letter) => self.deliver(letter, Some(viewer)),
            ToHost::Answer { request, verdict } if self.is_open_look(&request) => {
                self.looked(verdict)
            }
            ToHost::Answer { request, verdict } => self.answer(&request, verdict),
            ToHost::Hook { payload } => {
                self.adapt(|adapter, out| adapter.hook(viewer.0, &payload, out))
            }
            ToHost::Interrupt => self.stop(Exit::Stopped),
            ToHost::Input { data } if self.terminal.is_some() => {
                self.progress();
                self.child.write(data);
            }
            ToHost::Resize { cols, rows } => {
                self.terminal.iter_mut().for_each(|it| it.set_size(viewer, Some((cols, rows))))
            }
            ToHost::Bye => self.terminal.iter_mut().for_each(|it| it.set_size(viewer, None)),
            ToHost::Repaint => {
                if let Some(terminal) = &self.terminal {
                    self.log.viewers.send(&[viewer], &FromHost::Paint(terminal.screen.state()));
                }
            }
            ToHost::Look => {
                let cells = self.terminal.as_ref().map(|it| it.screen.cells()).unwrap_or_default();
                self.log.viewers.send(&[viewer], &FromHost::Cells(cells));
            }
            ToHost::Hello { .. } | ToHost::Input { .. } => {}
        }
    }

    /// Asks the agent to end its turn if it can be asked; TERM and KILL follow.
    fn stop(&mut self, cause: Exit) {
        if self.is_ending() {
            return;
        }
        self.cause = Some(cause);
        let asked = self.adapt(|adapter, out| adapter.interrupt(out));
        self.patience_ends =
            Some(Instant::now() + if asked { INTERRUPT_GRACE } else { Duration::ZERO });
    }

    fn next_deadline(&self) -> Option<Instant> {
        let limits = [self.limits.next().map(|(at, _)| at), self.limits.quiet()]
            .map(|at| at.filter(|_| !self.is_ending()));
        let others = [
            self.log.journal.is_behind().then(|| Instant::now() + WRITE_RETRY),
            self.patience_ends.filter(|_| self.sweep.is_none()),
            self.log.viewers.deltas_due(),
            self.terminal.as_ref().and_then(|terminal| terminal.next_look),
        ];
        limits.into_iter().chain(others).flatten().min()
    }

    fn wake(&mut self) {
        let now = Instant::now();
        self.log.journal.flush();
        self.log.viewers.flush_deltas();
        self.watch_terminal(now);
        if let Some((_, cause)) = self.limits.next().filter(|(at, _)| *at <= now) {
            if cause == Exit::Stalled && self.adapter.is_waiting() {
                self.limits.note_output();
                self.adapt(|adapter, out| adapter.stop_waiting(out));
            } else {
                self.stop(cause);
            }
        }
        if self.sweep.is_none() && self.patience_ends.is_some_and(|at| at <= now) {
            self.confinement.iter_mut().for_each(Confinement::begin_to_stop);
            self.sweep = Some(self.child.end_family());
        }
    }
}
