//! The host's main loop: from the start of the process to the end of its last descendant.

mod idle_screen;
mod message_delivery;
mod sandbox_events;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Duration;

use inspan_agents::{Adapter, HostEffect, Utf8Decoder};
use inspan_core::allow_rules::AllowList;
use inspan_core::budget::Usage;
use inspan_core::run::{AgentRequest, RequestAnswer, RunEvent, TurnEnd};
use inspan_core::text;
use inspan_core::workspace_script::Exit;
use inspan_protocol::host::{FromHost, HostSnapshot, LaunchRequest, ToHost, VERSION};
use inspan_sandbox::SandboxDir;
use inspan_sys::{RunDir, allocator_tuning, faults, files};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use self::idle_screen::IdleScreenAsks;
use self::message_delivery::MessageState;
use crate::child_process::Child;
use crate::journal::Journal;
use crate::publish_events::{EventPublisher, WRITE_RETRY};
use crate::repaint_and_detach;
use crate::run_limits::RunLimits;
use crate::run_pty::RunTerminal;
use crate::run_sandbox::RunSandbox;
use crate::viewers::{ViewerId, ViewerRequest, Viewers};

/// How long an interrupted agent gets to end its turn.
const INTERRUPT_GRACE: Duration = Duration::from_secs(2);
/// How long an agent gets to exit after its turn.
const EXIT_GRACE: Duration = Duration::from_secs(5);
/// How long an agent in a terminal, which does not exit by itself, gets to save its conversation.
const TERMINAL_GRACE: Duration = Duration::from_millis(500);
/// The most that the journal keeps of one message or reply.
const TEXT_BYTES: usize = 256 << 10;

pub(crate) struct Host {
    log: EventPublisher,
    adapter: Box<dyn Adapter>,
    child: Child,
    confinement: Option<RunSandbox>,
    /// Whether its whole process is one command: a script, or a `command` agent.
    is_script: bool,
    errors: Utf8Decoder,
    allowed: AllowList,
    /// Requests that wait for a person. Silence does not count as a stall while there is one.
    asks: BTreeSet<String>,
    messages: BTreeMap<String, MessageState>,
    turn_is_over: bool,
    /// Why the host is ending the run, if it is.
    cause: Option<Exit>,
    limits: RunLimits,
    terminal: Option<RunTerminal>,
    screen_asks: IdleScreenAsks,
    /// When to stop waiting for the process to exit by itself.
    kill_at: Option<Instant>,
    sweep: Option<JoinHandle<()>>,
}

impl Host {
    pub(crate) async fn run(
        place: &RunDir,
        mut launch: LaunchRequest,
        journal: Journal,
        listener: std::os::unix::net::UnixListener,
    ) -> io::Result<()> {
        let mut children = signal(SignalKind::child())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut log = EventPublisher::new(journal, Viewers::listen(listener)?);
        log.record(RunEvent::Starting { version: VERSION });
        if log.journal.is_behind() {
            return Err(io::Error::other("its journal cannot be written"));
        }
        let spec = launch.sandbox.clone();
        let started =
            RunSandbox::start(&mut launch, &SandboxDir(place.scratch())).and_then(|confinement| {
                sandbox_events::route_commands(&mut launch, place)?;
                let guard = spec
                    .and_then(|spec| sandbox_events::guard_file_tools(&mut launch, &spec, place));
                let adapter = inspan_agents::adapter(&launch.driver, &launch.cwd, files::resolve)
                    .ok_or_else(|| {
                    Exit::Unstartable("this inspan does not know the agent".to_owned())
                })?;
                Ok((confinement, adapter, Child::spawn(&launch, &place.scratch(), guard)?))
            });
        let (confinement, adapter, (child, terminal)) = match started {
            Ok(started) => started,
            Err(exit) => return log.close(exit).await,
        };
        faults::point("host-after-spawn");
        let mut host = Self::begin(launch, log, adapter, child, terminal);
        host.confinement = confinement;
        allocator_tuning::trim();

        let exit = loop {
            let wake = host.next_deadline();
            tokio::select! {
                _ = children.recv() => if let Some(exit) = host.child.reap() { break exit },
                _ = terminate.recv() => host.stop(Exit::Stopped),
                request = host.log.viewers.next_request() => host.viewer_request(request),
                Some(event) = async { Some(host.confinement.as_mut()?.next().await) } => host.sandbox_event(event),
                bytes = host.child.output.next() => host.read(&bytes),
                bytes = host.child.errors.next() => host.read_errors(&bytes),
                () = sleep_until(wake.unwrap_or_else(Instant::now)), if wake.is_some() => host.wake(),
            }
        };
        host.end(exit).await
    }

    fn begin(
        launch: LaunchRequest,
        log: EventPublisher,
        adapter: Box<dyn Adapter>,
        child: Child,
        terminal: Option<RunTerminal>,
    ) -> Self {
        let mut host = Self {
            limits: RunLimits::new(&launch),
            log,
            adapter,
            child,
            confinement: None,
            is_script: launch.driver.is_command(),
            errors: Utf8Decoder::default(),
            allowed: launch.allowed,
            asks: BTreeSet::new(),
            messages: BTreeMap::new(),
            turn_is_over: false,
            cause: None,
            terminal,
            screen_asks: IdleScreenAsks::default(),
            kill_at: None,
            sweep: None,
        };
        if let Some(process) = host.child.id.clone() {
            host.log.record(RunEvent::Started { process });
        }
        for text in launch.notices {
            host.log.record(RunEvent::Notice { text });
        }
        for message in launch.messages {
            host.deliver(message, None);
        }
        host.adapt(|adapter, out| adapter.begin(out));
        host
    }

    async fn end(mut self, exit: Exit) -> io::Result<()> {
        for bytes in self.child.output.rest() {
            self.read(&bytes);
        }
        for bytes in self.child.errors.rest() {
            self.read_errors(&bytes);
        }
        self.paint();
        let exit = self.cause.clone().unwrap_or(exit);
        self.adapt(|adapter, out| adapter.exited(&exit, out));
        if let Some(terminal) = &self.terminal {
            self.log.record(RunEvent::Output { text: terminal.screen.all_text() + "\n" });
        }
        self.turn_is_over = true;
        faults::point("host-after-turn");
        self.end_sandbox().await?;

        let mut sweep = self.sweep.take();
        if sweep.is_none() && !self.child.has_no_descendants() {
            sweep = Some(self.child.kill_tree());
        }
        while let Some(ending) = &mut sweep {
            tokio::select! {
                swept = ending => sweep = swept.map(|()| None)?,
                request = self.log.viewers.next_request() => self.viewer_request(request),
            }
        }
        self.child.reap();
        self.reject_pending();
        self.log.close(exit).await
    }

    fn adapt<T>(&mut self, step: impl FnOnce(&mut dyn Adapter, &mut Vec<HostEffect>) -> T) -> T {
        let mut effects = Vec::new();
        let result = step(self.adapter.as_mut(), &mut effects);
        for effect in effects {
            match effect {
                HostEffect::Write(text) => self.child.write(text),
                HostEffect::CloseInput => self.child.close_input(),
                HostEffect::Paste(text) => {
                    if let Some(terminal) = &mut self.terminal {
                        terminal.schedule_check();
                        self.child.write(terminal.keys_for(&text));
                    }
                }
                HostEffect::HookReply { hook, output } => {
                    self.log.viewers.send(&[ViewerId(hook)], &FromHost::HookReply { output })
                }
                HostEffect::Delta(text) => self.log.viewers.delta(&text),
                HostEffect::Context { used, window } => {
                    if self.limits.becomes_crowded(used, window) {
                        self.log.record(RunEvent::ContextFull { tokens: used });
                    }
                }
                HostEffect::Event(event) => {
                    self.progress();
                    self.event(event);
                }
            }
        }
        result
    }

    fn event(&mut self, mut event: RunEvent) {
        match &mut event {
            RunEvent::Asked { request, about: AgentRequest::Permission { tool_use, .. } }
                if self.allowed.covers(tool_use) || tool_use.is_delegation() =>
            {
                return self.answer(request, RequestAnswer::Allow);
            }
            RunEvent::Asked { request, .. } => {
                self.asks.insert(request.clone());
            }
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
                self.kill_at.get_or_insert(Instant::now() + grace);
            }
            _ => {}
        }
        self.limits.set_waiting(!self.asks.is_empty());
        self.log.record(event.clone());
        if let RunEvent::ToolResult { .. } = event {
            self.record_blocks();
        }
        if let RunEvent::Message { id, delivery, .. } = event {
            self.mark_delivered(id, delivery);
        }
    }

    fn read(&mut self, bytes: &[u8]) {
        self.limits.note_output();
        match self.terminal.as_mut().map(|terminal| terminal.feed(bytes)) {
            Some(output) => {
                self.child.write(output.answers);
                self.log.viewers.show(&output.shown);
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

    fn viewer_request(&mut self, request: ViewerRequest) {
        match request {
            ViewerRequest::Frame(viewer, frame) => self.frame(viewer, frame),
            ViewerRequest::Paint(viewer, display) => {
                self.log.viewers.show_on(viewer, display);
                self.paint();
            }
            ViewerRequest::Join(new_viewer) => {
                let terminal = if new_viewer.wants_all() { self.terminal.as_ref() } else { None };
                let snapshot = HostSnapshot {
                    version: VERSION,
                    pid: self.child.id.as_ref().map(|id| id.pid),
                    partial: self.log.viewers.partial().to_owned(),
                    terminal: terminal.map(|terminal| terminal.screen.state()),
                };
                self.log.viewers.welcome(new_viewer, &self.log.journal, snapshot);
            }
        }
    }

    fn paint(&self) {
        if let Some(terminal) = &self.terminal {
            self.log.viewers.paint(|| repaint_and_detach::painting(&terminal.screen.state()));
        }
    }

    fn frame(&mut self, viewer: ViewerId, frame: ToHost) {
        match frame {
            ToHost::Deliver(message) => self.deliver(message, Some(viewer)),
            ToHost::Answer { request, verdict } if self.is_screen_ask(&request) => {
                self.answer_screen_ask(verdict)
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
            ToHost::Resize { cols, rows } => self.set_size(viewer, Some((cols, rows))),
            ToHost::Bye => self.set_size(viewer, None),
            ToHost::Repaint => {
                if let Some(terminal) = &self.terminal {
                    self.log.viewers.send(&[viewer], &FromHost::Paint(terminal.screen.state()));
                }
            }
            ToHost::Look => {
                let cells = self
                    .terminal
                    .as_ref()
                    .map(|terminal| terminal.screen.cells())
                    .unwrap_or_default();
                self.log.viewers.send(&[viewer], &FromHost::Cells(cells));
            }
            ToHost::Hello { .. } | ToHost::Input { .. } => {}
        }
    }

    fn set_size(&mut self, viewer: ViewerId, size: Option<(u16, u16)>) {
        if let Some(terminal) = &mut self.terminal {
            terminal.set_size(viewer, size);
        }
    }

    /// Asks the agent to end its turn if it can be asked; TERM and KILL follow.
    fn stop(&mut self, cause: Exit) {
        if self.is_ending() {
            return;
        }
        self.cause = Some(cause);
        let asked = self.adapt(|adapter, out| adapter.interrupt(out));
        self.kill_at = Some(Instant::now() + if asked { INTERRUPT_GRACE } else { Duration::ZERO });
    }

    fn next_deadline(&self) -> Option<Instant> {
        let mut deadlines = vec![
            self.log.journal.is_behind().then(|| Instant::now() + WRITE_RETRY),
            self.log.viewers.deltas_due(),
            self.terminal.as_ref().and_then(|terminal| terminal.next_check),
        ];
        if !self.is_ending() {
            deadlines.extend([self.limits.next().map(|(at, _)| at), self.limits.quiet_deadline()]);
        }
        if self.sweep.is_none() {
            deadlines.push(self.kill_at);
        }
        deadlines.into_iter().flatten().min()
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
        if self.sweep.is_none() && self.kill_at.is_some_and(|at| at <= now) {
            if let Some(confinement) = &mut self.confinement {
                confinement.begin_to_stop();
            }
            self.sweep = Some(self.child.kill_tree());
        }
    }
}
