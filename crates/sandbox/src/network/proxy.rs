//! The proxy itself: HTTP, tunnels, forwarded ports, and the socket that leads to the daemon.
//!
//! It parses only a request's head, and then copies bytes. It uses threads and not hyper, because it
//! also runs in commands that have no async runtime.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use inspan_core::Environment;
use inspan_core::sandbox::{NetworkHost, SandboxBlock, SandboxSpec};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{Shutdown, shutdown};

use super::allowed_hosts::{AllowedAddressScope, HostRules, is_this_machine};
use super::host_of;
use super::upstream_proxy::UpstreamProxySettings;
use crate::ipc_protocol::MOST_DESCRIPTORS;
use crate::runtime_dir::BlockedAccessLog;

const HEAD_BYTES: u64 = 64 << 10;
const MOST_HEADERS: usize = 128;
/// Each has two threads. One more is closed at once.
const MOST_CONNECTIONS: usize = 400;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

type NetworkAskCallback = Box<dyn Fn(&str) -> bool + Send + Sync>;

pub(crate) struct Proxy {
    rules: HostRules,
    upstreams: UpstreamProxySettings,
    refused: Option<BlockedAccessLog>,
    ask: NetworkAskCallback,
}

enum ConnectError {
    Blocked(SandboxBlock),
    Unreachable(io::Error),
}

impl From<io::Error> for ConnectError {
    fn from(error: io::Error) -> Self {
        Self::Unreachable(error)
    }
}

impl Proxy {
    pub(crate) fn new(
        spec: &SandboxSpec,
        environment: &Environment,
        refused: Option<BlockedAccessLog>,
        ask: NetworkAskCallback,
    ) -> Self {
        Self {
            rules: HostRules::new(spec, environment),
            upstreams: UpstreamProxySettings::of(environment),
            refused,
            ask,
        }
    }

    /// The named hosts that programs reach without a proxy, as a database's clients do.
    pub(crate) fn forwarded(&self) -> Vec<NetworkHost> {
        let has_own_port = |host: &&NetworkHost| match host.port {
            Some(80 | 443) => host.is_local(),
            port => port.is_some() && !host.has_wildcard(),
        };
        // A local one has a listener for each kind of address.
        self.rules
            .named
            .iter()
            .filter(has_own_port)
            .take(MOST_DESCRIPTORS / 2 - 1)
            .cloned()
            .collect()
    }

    pub(crate) fn overrides_tools(&self) -> bool {
        self.upstreams.is_in_tool_settings
    }

    /// Whether all that works with the user's own proxy settings works through this.
    pub(crate) fn can_stand_in(&self) -> bool {
        self.upstreams.are_all_http()
    }

    /// Serves in the background for as long as this process lives. Each listener is for the host that
    /// comes with it, or else is the proxy's. `daemon` is one that leads to the daemon's socket.
    pub(crate) fn serve(
        self,
        listeners: Vec<(Option<NetworkHost>, TcpListener)>,
        daemon: Option<(UnixListener, PathBuf)>,
    ) {
        let proxy = Arc::new(self);
        std::thread::spawn(move || while proxy.accept(&listeners, daemon.as_ref()).is_ok() {});
    }

    fn accept(
        self: &Arc<Self>,
        listeners: &[(Option<NetworkHost>, TcpListener)],
        daemon: Option<&(UnixListener, PathBuf)>,
    ) -> io::Result<()> {
        let sockets = listeners.iter().map(|(_, listener)| listener.as_fd());
        let sockets = sockets.chain(daemon.map(|(listener, _)| listener.as_fd()));
        let mut polled: Vec<_> =
            sockets.map(|socket| PollFd::from_borrowed_fd(socket, PollFlags::IN)).collect();
        rustix::io::retry_on_intr(|| poll(&mut polled, None))?;
        for index in (0..polled.len()).filter(|index| !polled[*index].revents().is_empty()) {
            let served = match (listeners.get(index), daemon) {
                (Some((target, listener)), _) => listener.accept().map(|(client, _)| {
                    let target = target.clone();
                    self.in_background(move |proxy| match target {
                        Some(target) => proxy.forward(&client, &target),
                        None => proxy.answer(&client),
                    });
                }),
                (None, Some((listener, path))) => listener.accept().map(|(client, _)| {
                    // Connected at once, so that a daemon that is down looks as it does from outside.
                    if let Ok(daemon) = UnixStream::connect(path) {
                        self.in_background(move |_| join(&client, &client, &daemon));
                    }
                }),
                (None, None) => Ok(()),
            };
            if served.is_err() {
                // Out of descriptors, most likely, until some connection ends.
                std::thread::sleep(Duration::from_millis(50));
            }
        }
        Ok(())
    }

    fn in_background(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> io::Result<()> + Send + 'static,
    ) {
        if Arc::strong_count(self) <= MOST_CONNECTIONS {
            let proxy = Arc::clone(self);
            let _ = std::thread::Builder::new().spawn(move || work(&proxy));
        }
    }

    fn forward(&self, client: &TcpStream, target: &NetworkHost) -> io::Result<()> {
        join(client, client, &connect(&addresses(target)?)?)
    }

    /// Answers one request: `CONNECT`, or plain HTTP with a whole address.
    fn answer(&self, mut client: &TcpStream) -> io::Result<()> {
        let mut input = BufReader::new(client);
        let head = read_head(&mut input)?;
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let parsed = request.parse(&head).ok().and(request.method.zip(request.path));
        let (method, address) = parsed.unwrap_or_default();
        let is_tunnel = method == "CONNECT";
        let target =
            if is_tunnel { host_of(&format!("https://{address}")) } else { host_of(address) };
        let Some(target) = target else {
            return reply(client, "400 Bad Request", "This is the proxy of inspan's sandbox.");
        };
        let (mut server, authorization) = match self.open(&target, is_tunnel) {
            Ok(opened) => opened,
            Err(ConnectError::Unreachable(error)) => {
                return reply(
                    client,
                    "502 Bad Gateway",
                    &format!("{target} cannot be reached: {error}"),
                );
            }
            Err(ConnectError::Blocked(block)) => {
                self.refused.iter().for_each(|log| log.append(std::slice::from_ref(&block)));
                return reply(
                    client,
                    "403 Blocked by the inspan sandbox (sandbox_hosts)",
                    &block.to_string(),
                );
            }
        };
        match (is_tunnel, authorization) {
            (true, None) => client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?,
            // The user's proxy answers the client itself.
            (true, Some(login)) => {
                write!(server, "CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{login}\r\n")?
            }
            (false, login) => server.write_all(&plain_head(&request, &target, login.as_deref()))?,
        }
        join(input, client, &server)
    }

    /// If the connection is to the user's proxy, it comes with the header that logs in there.
    fn open(
        &self,
        target: &NetworkHost,
        is_tunnel: bool,
    ) -> Result<(TcpStream, Option<String>), ConnectError> {
        let upstream = self.upstreams.for_target(target, is_tunnel).map_err(io::Error::other)?;
        let ask = || {
            let label = target.label();
            if (self.ask)(&label) {
                Ok(())
            } else {
                Err(ConnectError::Blocked(SandboxBlock::Host(label)))
            }
        };
        let allowed = self.rules.allow(target);
        // Before the name is looked up, as that alone would send it somewhere.
        if allowed == AllowedAddressScope::No {
            ask()?;
        }
        // Behind a proxy, a name need not resolve here.
        let found = addresses(target)
            .or_else(|error| upstream.as_ref().map(|_| Vec::new()).ok_or(error))?;
        if allowed == AllowedAddressScope::Elsewhere
            && found.iter().any(|address| is_this_machine(address.ip()))
        {
            ask()?;
        }
        let opened = match upstream {
            Some(upstream) => (connect(&addresses(&upstream.host)?)?, Some(upstream.authorization)),
            None => (connect(&found)?, None),
        };
        self.rules.note_reached(target);
        Ok(opened)
    }
}

fn addresses(host: &NetworkHost) -> io::Result<Vec<SocketAddr>> {
    let port = host.port.unwrap_or_default();
    if host.is_local() {
        return Ok(vec![
            ([127, 0, 0, 1], port).into(),
            (std::net::Ipv6Addr::LOCALHOST, port).into(),
        ]);
    }
    Ok((host.name.trim_matches(['[', ']']), port).to_socket_addrs()?.collect())
}

fn connect(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut result = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in addresses {
        result = result.or_else(|_| TcpStream::connect_timeout(address, CONNECT_TIMEOUT));
    }
    result.and_then(|stream| stream.set_nodelay(true).map(|()| stream))
}

fn read_head(input: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    let mut input = input.take(HEAD_BYTES);
    while input.read_until(b'\n', &mut head)? > "\r\n".len() {}
    Ok(head)
}

/// The request as the next server gets it. That closes the connection after its answer, so that the
/// next request, which may be for another host, is judged afresh.
fn plain_head(request: &httparse::Request, target: &NetworkHost, login: Option<&str>) -> Vec<u8> {
    let address = request.path.unwrap_or_default();
    let path = address.splitn(4, '/').nth(3).unwrap_or_default();
    let start = if login.is_some() { format!("http://{target}") } else { String::new() };
    let method = request.method.unwrap_or_default();
    let login = login.unwrap_or_default();
    let mut head =
        format!("{method} {start}/{path} HTTP/1.1\r\n{login}Connection: close\r\n").into_bytes();
    for header in request.headers.iter() {
        let name = header.name.to_ascii_lowercase();
        if name != "connection" && !name.starts_with("proxy-") {
            head.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
        }
    }
    [head, b"\r\n".into()].concat()
}

fn reply(mut client: &TcpStream, status: &str, text: &str) -> io::Result<()> {
    let length = text.len() + 1;
    let reply = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{text}\n"
    );
    client.write_all(reply.as_bytes())
}

/// Copies both ways until the server is done. `input` is the client's, with what was read ahead.
fn join<S: AsFd + Sync>(mut input: impl Read + Send, mut client: &S, server: &S) -> io::Result<()>
where
    for<'a> &'a S: Read + Write,
{
    let _ = rustix::net::sockopt::set_tcp_nodelay(client, true);
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, move || {
            let _ = io::copy(&mut input, &mut { server });
            shutdown(server, Shutdown::Write)
        })?;
        let _ = io::copy(&mut { server }, &mut client);
        Ok(shutdown(client, Shutdown::Both)?)
    })
}
