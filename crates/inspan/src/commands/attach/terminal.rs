//! Being a run's terminal. A host on this machine is lent the terminal itself; for any other, keys
//! and output are passed on.

use std::io::{ErrorKind, Write, stdin, stdout};
use std::os::fd::OwnedFd;

use inspan_agents::Decoder;
use inspan_core::Refusal;
use inspan_host::client::Connection;
use inspan_host::console::{self, RESET};
use inspan_protocol::host::{ErrorCode, FromHost, Role, ToHost};
use inspan_protocol::view::RunView;
use inspan_sys::At;
use rustix::fs::{Mode, OFlags};
use rustix::termios::{
    OptionalActions, QueueSelector, Termios, tcflush, tcgetattr, tcgetwinsize, tcsetattr, ttyname,
};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::keyboard::neglected;
use super::{Ending, Keyboard};
use crate::client::Client;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Leaving {
    Detached,
    RunEnded,
}

/// Puts the terminal back as it was, however the attachment ends.
struct Raw(Option<Termios>);

impl Raw {
    fn enter() -> Self {
        let before = tcgetattr(stdin()).ok();
        if let Some(mut raw) = before.clone() {
            raw.make_raw();
            let _ = tcsetattr(stdin(), OptionalActions::Now, &raw);
        }
        Self(before)
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        show(RESET);
        let _ = self.0.as_ref().map(|before| tcsetattr(stdin(), OptionalActions::Now, before));
    }
}

/// What outlasts any one connection to the host.
struct Attachment<'a> {
    drives: bool,
    may_lend: bool,
    keyboard: &'a mut Keyboard,
    decoder: Decoder,
    resized: Signal,
    ending: &'a mut Ending,
}

pub(super) async fn attach(
    run: &RunView,
    role: Role,
    keyboard: &mut Keyboard,
    ending: &mut Ending,
    client: &Client,
) -> Result<Leaving, Refusal> {
    let socket = run.socket.clone().unwrap_or_default();
    let mut attachment = Attachment {
        drives: role == Role::Controller,
        may_lend: role == Role::Controller,
        keyboard,
        decoder: Decoder::default(),
        resized: signal(SignalKind::window_change()).at("watch", "the terminal")?,
        ending,
    };
    let (hello, mut raw) = (ToHost::Hello { role, from: None, lifecycle_only: false }, None);
    while let Some(stream) = client.connect_to_host(&socket).await {
        let host = match Connection::over(stream, &hello).await {
            Ok((host, ..)) => host,
            Err(error) if error.kind() == ErrorKind::TimedOut => {
                // What was typed for the agent must not go to the shell.
                let _ = tcflush(stdin(), QueueSelector::IFlush);
                let remedy = "try again later; `inspan show` says what the task waits for";
                return Err(Refusal::failure("the run's host does not answer", remedy));
            }
            Err(_) => break,
        };
        raw.get_or_insert_with(Raw::enter);
        if let Some(leaving) = attachment.follow(host).await {
            return Ok(leaving);
        }
    }
    Ok(Leaving::RunEnded)
}

impl Attachment<'_> {
    /// `None` asks for a new connection. If a frame cannot be sent, the next read says why.
    async fn follow(&mut self, mut host: Connection) -> Option<Leaving> {
        // The host paints for the size that it has, so that is set first.
        self.resize(&mut host).await;
        let mut is_lent = self.ask_for_paint(&mut host).await;
        let mut is_painted = false;
        loop {
            tokio::select! {
                frame = host.next() => match frame {
                    // An older host, or one behind a relay, never got the terminal.
                    Some(FromHost::Paint(state)) => {
                        show(&console::painting(&state));
                        (is_painted, is_lent) = (true, false);
                    }
                    Some(FromHost::Screen { data }) if is_painted => show(&data),
                    Some(FromHost::Detached) => return Some(Leaving::Detached),
                    Some(FromHost::Error { code: ErrorCode::Lagged, .. }) => return None,
                    Some(_) => {}
                    None => return Some(Leaving::RunEnded),
                },
                keys = self.keyboard.next(), if !is_lent => {
                    if self.pass_on(keys, &mut host).await {
                        return Some(Leaving::Detached);
                    }
                }
                // A host that hangs must not keep the person from leaving.
                () = neglected(), if is_lent => {
                    self.may_lend = false;
                    return None;
                }
                _ = self.resized.recv() => self.resize(&mut host).await,
                () = self.ending.comes() => {
                    host.leave().await;
                    return Some(Leaving::Detached);
                }
            }
        }
    }

    /// Whether the terminal went with the request.
    async fn ask_for_paint(&mut self, host: &mut Connection) -> bool {
        if let Some(terminal) = self.may_lend.then(reopen).flatten()
            && host.lend(terminal).is_ok()
        {
            self.keyboard.look_away();
            return true;
        }
        let _ = host.send(&ToHost::Repaint).await;
        false
    }

    async fn resize(&self, host: &mut Connection) {
        if let Some(size) = tcgetwinsize(stdout()).ok().filter(|it| self.drives && it.ws_col > 0) {
            let _ = host.send(&ToHost::Resize { cols: size.ws_col, rows: size.ws_row }).await;
        }
    }

    /// Whether they ask to detach, as the end of the input does.
    async fn pass_on(&mut self, keys: Option<Vec<u8>>, host: &mut Connection) -> bool {
        let Some(mut data) = keys.map(|keys| self.decoder.text(&keys)) else { return true };
        let detaches = console::cut_at_detach(&mut data) || !self.drives && data.contains('\x03');
        if self.drives && !data.is_empty() {
            let _ = host.send(&ToHost::Input { data }).await;
        }
        detaches
    }
}

/// The terminal of both input and output, opened anew. The host makes it non-blocking, which the
/// shell's own descriptor must not become.
fn reopen() -> Option<OwnedFd> {
    let name = ttyname(stdin(), []).ok().filter(|it| ttyname(stdout(), []).as_ref() == Ok(it))?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    rustix::fs::open(name, flags, Mode::empty()).ok()
}

/// Nothing is filtered: here the program has the terminal. One that has closed also ends the input.
fn show(data: &str) {
    let _ = stdout().write_all(data.as_bytes()).and_then(|()| stdout().flush());
}
