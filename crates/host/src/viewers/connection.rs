//! One viewer's connection: reading its frames, and forwarding only those that its role allows.

use std::io::ErrorKind;
use std::ops::ControlFlow;
use std::os::fd::OwnedFd;

use futures_util::StreamExt;
use futures_util::future::OptionFuture;
use inspan_core::text;
use inspan_protocol::host::{ErrorCode, FRAME_BYTES, FromHost, ToHost, ViewerRole};
use tokio::sync::mpsc;
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};

use super::attached_terminal::{AttachedTerminal, TerminalEvent};
use super::output_queue::OutputQueue;
use super::{NewViewer, Viewer, ViewerId, ViewerRequest};
use crate::nonblocking_io::SocketReader;
use crate::repaint_and_detach;

pub(super) struct Connection {
    id: ViewerId,
    /// The run's own processes may watch and report hooks, but not answer their own asks.
    is_inside: bool,
    outbox: OutputQueue,
    requests: mpsc::Sender<ViewerRequest>,
    /// `None` until its hello.
    role: Option<ViewerRole>,
    terminal: Option<AttachedTerminal>,
}

impl Connection {
    pub(super) fn new(
        id: ViewerId,
        is_inside: bool,
        outbox: OutputQueue,
        requests: mpsc::Sender<ViewerRequest>,
    ) -> Self {
        Self { id, is_inside, outbox, requests, role: None, terminal: None }
    }

    pub(super) async fn serve(mut self, socket: SocketReader) {
        let mut lines = FramedRead::new(socket, LinesCodec::new_with_max_length(FRAME_BYTES));
        loop {
            let step = tokio::select! {
                // The socket comes first: once the viewer has gone, keys at its terminal are meant
                // for another program.
                biased;
                line = lines.next() => self.read(line, &mut lines.get_mut().descriptor).await,
                Some(event) = OptionFuture::from(self.terminal.as_mut().map(AttachedTerminal::next)) => {
                    self.terminal_event(event).await
                }
            };
            if step.is_break() {
                break;
            }
        }
        self.terminal = None;
        self.outbox.close();
        self.forward(ToHost::Bye).await;
    }

    async fn read(
        &mut self,
        line: Option<Result<String, LinesCodecError>>,
        descriptor: &mut Option<OwnedFd>,
    ) -> ControlFlow<()> {
        let line = match line {
            Some(Ok(line)) => line,
            Some(Err(error)) => {
                self.report_unreadable(&error);
                return ControlFlow::Break(());
            }
            None => return ControlFlow::Break(()),
        };
        match serde_json::from_str(&line) {
            Ok(ToHost::Bye) => return ControlFlow::Break(()),
            Ok(frame) => self.authorize(frame, descriptor).await,
            Err(error) => {
                self.outbox.refuse(ErrorCode::Malformed, &text::head(&error.to_string(), 200))
            }
        }
        ControlFlow::Continue(())
    }

    fn report_unreadable(&self, error: &LinesCodecError) {
        match error {
            LinesCodecError::MaxLineLengthExceeded => {
                self.outbox.refuse(ErrorCode::FrameOverflow, "a frame is over 24 MiB")
            }
            LinesCodecError::Io(error) if error.kind() == ErrorKind::InvalidData => {
                self.outbox.refuse(ErrorCode::Malformed, &error.to_string())
            }
            LinesCodecError::Io(_) => {}
        }
    }

    async fn authorize(&mut self, frame: ToHost, descriptor: &mut Option<OwnedFd>) {
        match (frame, self.role) {
            (ToHost::Hello { role, from, lifecycle_only }, None) => {
                let role = if self.is_inside { ViewerRole::Observer } else { role };
                self.join(role, from, lifecycle_only).await;
            }
            (hook @ ToHost::Hook { .. }, None) if self.is_inside => {
                self.join(ViewerRole::Observer, None, true).await;
                self.forward(hook).await;
            }
            (ToHost::Hello { .. } | ToHost::Hook { .. }, _) | (_, None) => {
                self.outbox.refuse(ErrorCode::Malformed, "hello comes first, and once")
            }
            (ToHost::Repaint, Some(ViewerRole::Controller))
                if let Some(terminal) = descriptor.take().and_then(AttachedTerminal::new) =>
            {
                self.terminal = Some(terminal);
            }
            (frame @ (ToHost::Repaint | ToHost::Look), _)
            | (frame, Some(ViewerRole::Controller)) => self.forward(frame).await,
            (_, Some(ViewerRole::Observer)) => {
                self.outbox.refuse(ErrorCode::ReadOnly, "an observer cannot drive")
            }
        }
    }

    async fn terminal_event(&mut self, event: TerminalEvent) -> ControlFlow<()> {
        let detaches = match event {
            TerminalEvent::Typed(mut data) => {
                let detaches = repaint_and_detach::cut_at_detach(&mut data);
                if !data.is_empty() {
                    self.forward(ToHost::Input { data }).await;
                }
                detaches
            }
            TerminalEvent::WantsPaint(display) => {
                let _ = self.requests.send(ViewerRequest::Paint(self.id, display)).await;
                false
            }
            TerminalEvent::Ended => true,
        };
        if !detaches {
            return ControlFlow::Continue(());
        }
        self.outbox.send(&FromHost::Detached);
        ControlFlow::Break(())
    }

    async fn join(&mut self, role: ViewerRole, from: Option<u64>, lifecycle_only: bool) {
        self.role = Some(role);
        let viewer = Viewer { outbox: self.outbox.clone(), lifecycle_only, display: None };
        let _ = self
            .requests
            .send(ViewerRequest::Join(NewViewer { id: self.id, role, from, viewer }))
            .await;
    }

    async fn forward(&self, frame: ToHost) {
        let _ = self.requests.send(ViewerRequest::Frame(self.id, frame)).await;
    }
}
