//! Being a run's terminal, straight from its host.

use std::io::{Write, stdin, stdout};

use inspan_agents::Decoder;
use inspan_core::Refusal;
use inspan_host::client::Connection;
use inspan_protocol::host::{ErrorCode, FromHost, Role, ToHost};
use inspan_protocol::view::RunView;
use inspan_sys::At;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use tokio::signal::unix::{SignalKind, signal};

use super::Keyboard;
use crate::client::Client;

pub(super) const DETACH_KEY_NAME: &str = "Ctrl-]";
/// As it is sent plainly, and in the two extended keyboard modes that a program may have set.
const DETACH_KEYS: [&str; 3] = ["\x1d", "\x1b[93;5u", "\x1b[27;5;93~"];

/// Undoes what a program may have set, and leaves the cursor at the foot of the screen.
const RESET: &str = "\x1b[<u\x1b[>4m\x1b[?1;6;9;1000;1002;1003;1004;1005;1006;1015;1047;2004;2026l\x1b>\x1b(B\
                     \x1b[4l\x1b[?7;25h\x1b[m\x1b[r\x1b[999H\r\n";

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

/// Nothing is filtered: here the program has the terminal. One that has closed also ends the input.
fn show(data: &str) {
    let _ = stdout().write_all(data.as_bytes()).and_then(|()| stdout().flush());
}

fn size() -> Option<ToHost> {
    let size = tcgetwinsize(stdout()).ok().filter(|size| size.ws_col > 0)?;
    Some(ToHost::Resize { cols: size.ws_col, rows: size.ws_row })
}

pub(super) async fn attach(
    run: &RunView,
    role: Role,
    keyboard: &mut Keyboard,
    client: &Client,
) -> Result<Leaving, Refusal> {
    let socket = run.socket.clone().unwrap_or_default();
    let mut resized = signal(SignalKind::window_change()).at("watch", "the terminal")?;
    let mut terminated = signal(SignalKind::terminate()).at("watch", "the terminal")?;
    let (mut decoder, mut raw) = (Decoder::default(), None);
    loop {
        // The host paints for the size that it has, so that is set first.
        let hello = ToHost::Hello { role, from: None, lifecycle_only: false };
        let Some(stream) = client.connect_to_host(&socket).await else {
            return Ok(Leaving::RunEnded);
        };
        let Ok((mut host, ..)) = Connection::over(stream, &hello).await else {
            return Ok(Leaving::RunEnded);
        };
        let drives = role == Role::Controller;
        let mut frames: Vec<ToHost> =
            size().filter(|_| drives).into_iter().chain([ToHost::Repaint]).collect();
        let mut is_painted = false;
        raw.get_or_insert_with(Raw::enter);
        loop {
            for frame in frames.drain(..) {
                // If the host has gone, the next read says so.
                let _ = host.send(&frame).await;
            }
            tokio::select! {
                frame = host.next() => match frame {
                    Some(FromHost::Paint(state)) => {
                        show(&format!("{RESET}{}\x1b[H{}", "\n".repeat(state.rows.into()), state.paint));
                        is_painted = true;
                    }
                    Some(FromHost::Screen { data }) if is_painted => show(&data),
                    Some(FromHost::Error { code: ErrorCode::Lagged, .. }) => break,
                    Some(_) => {}
                    None => return Ok(Leaving::RunEnded),
                },
                keys = keyboard.next() => {
                    let Some(mut data) = keys.map(|keys| decoder.text(&keys)) else { return Ok(Leaving::Detached) };
                    let detach = DETACH_KEYS.iter().filter_map(|key| data.find(key)).min();
                    data.truncate(detach.unwrap_or(data.len()));
                    let interrupts = !drives && data.contains('\x03');
                    if drives && !data.is_empty() {
                        let _ = host.send(&ToHost::Input { data }).await;
                    }
                    if detach.is_some() || interrupts {
                        return Ok(Leaving::Detached);
                    }
                }
                _ = resized.recv() => frames.extend(size().filter(|_| drives)),
                _ = terminated.recv() => return Ok(Leaving::Detached),
            }
        }
    }
}
