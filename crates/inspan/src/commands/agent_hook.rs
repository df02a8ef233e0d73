//! `hook`, which a terminal agent's hooks run. It passes the payload to the run's host and prints
//! the reply. On any error it exits silently with success, so that the agent carries on.

use std::io::{BufRead, BufReader, Read, Write, stdin, stdout};
use std::os::unix::net::UnixStream;

use inspan_core::Environment;
use inspan_protocol::host::{self, FRAME_BYTES, FromHost, ToHost};

pub(crate) fn hook(environment: &Environment) -> Option<()> {
    let payload = serde_json::from_reader(stdin().lock().take(FRAME_BYTES as u64 / 2)).ok()?;
    let mut host = UnixStream::connect(environment.get("INSPAN_RUN_SOCKET")?).ok()?;
    host.write_all(host::line(&ToHost::Hook { payload }).as_bytes()).ok()?;
    let output = BufReader::new(host).lines().map_while(Result::ok).find_map(|line| {
        match serde_json::from_str(&line) {
            Ok(FromHost::HookReply { output }) => Some(output),
            Ok(FromHost::Error { .. }) => Some(String::new()),
            _ => None,
        }
    });
    stdout().write_all(output?.as_bytes()).ok()
}
