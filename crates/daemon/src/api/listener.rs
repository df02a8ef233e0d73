//! The connections to the API: on the daemon's socket, and from runs on workers.

use std::io;

use axum::extract::connect_info::Connected;
use axum::serve::{IncomingStream, Listener};
use inspan_core::trace::Actor;
use inspan_sys::process::{self, Process};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc::UnboundedReceiver;

pub(crate) struct ApiListener {
    pub(crate) listener: UnixListener,
    /// Connections from workers, each with the run that made it.
    pub(crate) relayed: UnboundedReceiver<(UnixStream, Actor)>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Peer {
    /// `None` if the system cannot identify the process.
    Local(Option<Process>),
    Relayed(Actor),
}

impl Listener for ApiListener {
    type Io = UnixStream;
    type Addr = Peer;

    async fn accept(&mut self) -> (UnixStream, Peer) {
        tokio::select! {
            (socket, _) = Listener::accept(&mut self.listener) => {
                // Looked up at once, before the pid can pass to another process.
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

impl Connected<IncomingStream<'_, ApiListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, ApiListener>) -> Self {
        *stream.remote_addr()
    }
}
