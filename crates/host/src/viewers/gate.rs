//! Reading one connection, and letting through only the frames that its sender may send.

use std::io::ErrorKind;
use std::ops::ControlFlow;
use std::os::fd::OwnedFd;

use futures_util::StreamExt;
use futures_util::future::OptionFuture;
use inspan_core::text;
use inspan_protocol::host::{ErrorCode, FRAME_BYTES, FromHost, Role, ToHost};
use tokio::sync::mpsc;
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};

use super::loan::{Loan, News};
use super::outbox::Outbox;
use super::{Call, Joiner, Viewer, ViewerId};
use crate::console;
use crate::wire::Inlet;

pub(super) struct Gate {
    id: ViewerId,
    /// The run's own processes may watch and report hooks, but not answer their own asks.
    is_inside: bool,
    outbox: Outbox,
    calls: mpsc::Sender<Call>,
    /// `None` until its hello.
    role: Option<Role>,
    loan: Option<Loan>,
}

impl Gate {
    pub(super) fn new(
        id: ViewerId,
        is_inside: bool,
        outbox: Outbox,
        calls: mpsc::Sender<Call>,
    ) -> Self {
        Self { id, is_inside, outbox, calls, role: None, loan: None }
    }

    pub(super) async fn serve(mut self, socket: Inlet) {
        let mut lines = FramedRead::new(socket, LinesCodec::new_with_max_length(FRAME_BYTES));
        loop {
            let step = tokio::select! {
                // Once its lender has gone, what is typed at a terminal is meant for another.
                biased;
                line = lines.next() => self.read(line, &mut lines.get_mut().descriptor).await,
                Some(news) = OptionFuture::from(self.loan.as_mut().map(Loan::next)) => {
                    self.heed(news).await
                }
            };
            if step.is_break() {
                break;
            }
        }
        self.loan = None;
        self.outbox.close();
        self.pass(ToHost::Bye).await;
    }

    async fn read(
        &mut self,
        line: Option<Result<String, LinesCodecError>>,
        descriptor: &mut Option<OwnedFd>,
    ) -> ControlFlow<()> {
        let Some(Ok(line)) = line.map(|it| it.inspect_err(|error| self.unreadable(error))) else {
            return ControlFlow::Break(());
        };
        match serde_json::from_str(&line) {
            Ok(ToHost::Bye) => return ControlFlow::Break(()),
            Ok(frame) => self.admit(frame, descriptor).await,
            Err(error) => {
                self.outbox.refuse(ErrorCode::Malformed, &text::head(&error.to_string(), 200))
            }
        }
        ControlFlow::Continue(())
    }

    fn unreadable(&self, error: &LinesCodecError) {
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

    async fn admit(&mut self, frame: ToHost, descriptor: &mut Option<OwnedFd>) {
        match (frame, self.role) {
            (ToHost::Hello { role, from, lifecycle_only }, None) => {
                let role = if self.is_inside { Role::Observer } else { role };
                self.join(role, from, lifecycle_only).await;
            }
            (hook @ ToHost::Hook { .. }, None) if self.is_inside => {
                self.join(Role::Observer, None, true).await;
                self.pass(hook).await;
            }
            (ToHost::Hello { .. } | ToHost::Hook { .. }, _) | (_, None) => {
                self.outbox.refuse(ErrorCode::Malformed, "hello comes first, and once")
            }
            (ToHost::Repaint, Some(Role::Controller))
                if let Some(loan) = descriptor.take().and_then(Loan::of) =>
            {
                self.loan = Some(loan);
            }
            (frame @ (ToHost::Repaint | ToHost::Look), _) | (frame, Some(Role::Controller)) => {
                self.pass(frame).await
            }
            (_, Some(Role::Observer)) => {
                self.outbox.refuse(ErrorCode::ReadOnly, "an observer cannot drive")
            }
        }
    }

    async fn heed(&mut self, news: News) -> ControlFlow<()> {
        let detaches = match news {
            News::Typed(mut data) => {
                let detaches = console::cut_at_detach(&mut data);
                if !data.is_empty() {
                    self.pass(ToHost::Input { data }).await;
                }
                detaches
            }
            News::WantsPaint(display) => {
                let _ = self.calls.send(Call::Paint(self.id, display)).await;
                false
            }
            News::Ended => true,
        };
        if !detaches {
            return ControlFlow::Continue(());
        }
        self.outbox.send(&FromHost::Detached);
        ControlFlow::Break(())
    }

    async fn join(&mut self, role: Role, from: Option<u64>, lifecycle_only: bool) {
        self.role = Some(role);
        let viewer = Viewer { outbox: self.outbox.clone(), lifecycle_only, display: None };
        let _ = self.calls.send(Call::Join(Joiner { id: self.id, role, from, viewer })).await;
    }

    async fn pass(&self, frame: ToHost) {
        let _ = self.calls.send(Call::Frame(self.id, frame)).await;
    }
}
