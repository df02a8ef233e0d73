//! The connections to the API: on the daemon's socket, and from runs on workers.

use std::io;

use axum::extract::connect_info::Connected;
use axum::serve::{IncomingStream, Listener};
use inspan_core::Actor;
use inspan_sys::process::{self, Process};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc::UnboundedReceiver;

/// A connection that a relay has carried, and the run that the relay is for.
pub(crate) type Relayed = (UnixStream, Actor);

pub(crate) struct Callers {
    pub(crate) listener: UnixListener,
    pub(crate) relayed: UnboundedReceiver<Relayed>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Peer {
    /// `None` if the system cannot name the process.
    Local(Option<Process>),
    Relayed(Actor),
}

impl Listener for Callers {
    type Io = UnixStream;
    type Addr = Peer;

    async fn accept(&mut self) -> (UnixStream, Peer) {
        tokio::select! {
            (socket, _) = Listener::accept(&mut self.listener) => {
                let pid = socket.peer_cred().ok().and_then(|peer| peer.pid());
                (socket, Peer::Local(pid.and_then(|pid| process::find(pid.unsigned_abs()).ok()?)))
            }
            Some((socket, who)) = self.relayed.recv() => (socket, Peer::Relayed(who)),
        }
    }

    fn local_addr(&self) -> io::Result<Peer> {
        Ok(Peer::Local(None))
    }
}

impl Connected<IncomingStream<'_, Callers>> for Peer {
    fn connect_info(stream: IncomingStream<'_, Callers>) -> Self {
        *stream.remote_addr()
    }
}
