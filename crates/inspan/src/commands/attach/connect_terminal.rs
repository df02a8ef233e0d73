//! Connects the user's terminal to a run's. A local host is handed the terminal's descriptor. For
//! any other host, keys and output are forwarded.

use std::io::{ErrorKind, Write, stdin, stdout};
use std::os::fd::OwnedFd;

use inspan_agents::Utf8Decoder;
use inspan_core::UserError;
use inspan_host::client::Connection;
use inspan_host::repaint_and_detach::{self, RESET};
use inspan_protocol::host::{ErrorCode, FromHost, ToHost, ViewerRole};
use inspan_protocol::view::RunView;
use inspan_sys::IoContext;
use rustix::fs::{Mode, OFlags};
use rustix::termios::{
    OptionalActions, QueueSelector, Termios, tcflush, tcgetattr, tcgetwinsize, tcsetattr, ttyname,
};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::keyboard::Keyboard;
use super::keyboard::input_stalled;
use crate::client::Client;
use crate::signals::Signals;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AttachEnd {
    Detached,
    RunEnded,
}

/// Restores the terminal when dropped.
struct RawMode(Option<Termios>);

impl RawMode {
    fn enter() -> Self {
        let before = tcgetattr(stdin()).ok();
        if let Some(mut raw) = before.clone() {
            raw.make_raw();
            let _ = tcsetattr(stdin(), OptionalActions::Now, &raw);
        }
        Self(before)
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        write_raw(RESET);
        if let Some(before) = &self.0 {
            let _ = tcsetattr(stdin(), OptionalActions::Now, before);
        }
    }
}

/// The state that survives a reconnection to the host.
struct AttachSession<'a> {
    is_controller: bool,
    may_hand_off: bool,
    keyboard: &'a mut Keyboard,
    decoder: Utf8Decoder,
    resized: Signal,
    signals: &'a mut Signals,
}

pub(super) async fn attach(
    run: &RunView,
    role: ViewerRole,
    keyboard: &mut Keyboard,
    signals: &mut Signals,
    client: &Client,
) -> Result<AttachEnd, UserError> {
    let socket = run.socket.clone().unwrap_or_default();
    let mut attachment = AttachSession {
        is_controller: role == ViewerRole::Controller,
        may_hand_off: role == ViewerRole::Controller,
        keyboard,
        decoder: Utf8Decoder::default(),
        resized: signal(SignalKind::window_change()).at("watch", "the terminal")?,
        signals,
    };
    let hello = ToHost::Hello { role, from: None, lifecycle_only: false };
    let mut raw = None;
    while let Some(stream) = client.connect_to_host(&socket).await {
        let host = match Connection::over(stream, &hello).await {
            Ok((host, ..)) => host,
            Err(error) if error.kind() == ErrorKind::TimedOut => {
                // What was typed for the agent must not go to the shell.
                let _ = tcflush(stdin(), QueueSelector::IFlush);
                let remedy = "try again later; `inspan show` says what the task waits for";
                return Err(UserError::failure("the run's host does not answer", remedy));
            }
            Err(_) => break,
        };
        raw.get_or_insert_with(RawMode::enter);
        if let Some(leaving) = attachment.follow(host).await {
            return Ok(leaving);
        }
    }
    Ok(AttachEnd::RunEnded)
}

impl AttachSession<'_> {
    /// Returns `None` if a new connection is needed. Send errors are ignored, because the next read
    /// reports them.
    async fn follow(&mut self, mut host: Connection) -> Option<AttachEnd> {
        // The host draws for the size that it knows, so send the size first.
        self.resize(&mut host).await;
        let mut is_handed_off = self.request_screen(&mut host).await;
        let mut is_painted = false;
        loop {
            tokio::select! {
                frame = host.next() => match frame {
                    // An older host, or one behind a relay, never got the terminal.
                    Some(FromHost::Paint(state)) => {
                        write_raw(&repaint_and_detach::painting(&state));
                        is_painted = true;
                        is_handed_off = false;
                    }
                    Some(FromHost::Screen { data }) if is_painted => write_raw(&data),
                    Some(FromHost::Detached) => return Some(AttachEnd::Detached),
                    Some(FromHost::Error { code: ErrorCode::Lagged, .. }) => return None,
                    Some(_) => {}
                    None => return Some(AttachEnd::RunEnded),
                },
                keys = self.keyboard.next(), if !is_handed_off => {
                    if self.forward_keys(keys, &mut host).await {
                        return Some(AttachEnd::Detached);
                    }
                }
                // If the host hangs, take the terminal back, so that the user can still detach.
                () = input_stalled(), if is_handed_off => {
                    self.may_hand_off = false;
                    return None;
                }
                _ = self.resized.recv() => self.resize(&mut host).await,
                () = self.signals.recv() => {
                    host.leave().await;
                    return Some(AttachEnd::Detached);
                }
            }
        }
    }

    /// Asks the host to draw the screen. Returns whether the terminal was handed off with the
    /// request.
    async fn request_screen(&mut self, host: &mut Connection) -> bool {
        if self.may_hand_off
            && let Some(terminal) = reopen()
            && host.share_terminal(terminal).is_ok()
        {
            self.keyboard.stop_watching();
            return true;
        }
        let _ = host.send(&ToHost::Repaint).await;
        false
    }

    async fn resize(&self, host: &mut Connection) {
        if self.is_controller
            && let Ok(size) = tcgetwinsize(stdout())
            && size.ws_col > 0
        {
            let _ = host.send(&ToHost::Resize { cols: size.ws_col, rows: size.ws_row }).await;
        }
    }

    /// Sends keys to the host. Returns whether to detach, which the end of the input also means.
    async fn forward_keys(&mut self, keys: Option<Vec<u8>>, host: &mut Connection) -> bool {
        let Some(mut data) = keys.map(|keys| self.decoder.text(&keys)) else { return true };
        let detaches = repaint_and_detach::cut_at_detach(&mut data)
            || !self.is_controller && data.contains('\x03');
        if self.is_controller && !data.is_empty() {
            let _ = host.send(&ToHost::Input { data }).await;
        }
        detaches
    }
}

/// Opens the terminal again, if input and output are the same one. The host makes its descriptor
/// non-blocking, and that must not affect the shell's.
fn reopen() -> Option<OwnedFd> {
    let name = ttyname(stdin(), []).ok()?;
    if ttyname(stdout(), []).ok()? != name {
        return None;
    }
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    rustix::fs::open(name, flags, Mode::empty()).ok()
}

/// Writes without filtering, since the agent owns the screen. Errors are ignored, because a closed
/// terminal also ends the input.
fn write_raw(data: &str) {
    let _ = stdout().write_all(data.as_bytes()).and_then(|()| stdout().flush());
}
