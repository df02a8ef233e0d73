//! The sandbox's first process. It confines itself, and then starts commands until its owner goes.

mod command_runner;
mod confine_self;
mod detect_refused_connections;
mod env_vars;
mod forward_output;
mod suspected_blocks;

use std::collections::BTreeSet;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};

use self::command_runner::CommandRunner;
use self::confine_self::RunningSandbox;
use crate::ipc_protocol::PortRequest;
use crate::ipc_protocol::{self, StartReply, StartRequest};
use crate::os_backends;

/// `inspan sandbox`. Its standard input is a socket to its owner. It must have only one thread.
pub fn serve() -> io::Result<()> {
    let owner = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (start, _): (StartRequest, _) = ipc_protocol::receive(&owner)?;
    let RunningSandbox {
        requests,
        listeners,
        path_rules,
        variables,
        refusals,
        last_step,
        dot_git_locks,
    } = match confine_self::confine(&start) {
        Ok(confined) => confined,
        Err(error) => return ipc_protocol::send(&owner, &StartReply::Err(error), &[]),
    };
    let commands = CommandRunner::new(start.spec.tier, path_rules, variables, refusals);
    let serving = Arc::clone(&commands);
    let (sender, last_result) = mpsc::channel();
    std::thread::spawn(move || {
        let result = last_step.map_or(Ok(()), |last_step| last_step());
        let is_confined = result.is_ok();
        if sender.send(result).is_ok() && is_confined {
            for client in requests.incoming().flatten() {
                let commands = Arc::clone(&serving);
                std::thread::spawn(move || commands.run(&client));
            }
        }
    });
    if let Err(error) = last_result.recv().map_err(io::Error::other)? {
        return ipc_protocol::send(&owner, &StartReply::Err(error), &[]);
    }
    let (targets, sockets): (Vec<_>, Vec<_>) = listeners.into_iter().unzip();
    let own_ports: BTreeSet<u16> =
        sockets.iter().flat_map(TcpListener::local_addr).map(|address| address.port()).collect();
    let descriptors: Vec<_> = sockets.iter().map(AsFd::as_fd).collect();
    ipc_protocol::send(&owner, &StartReply::Ok(targets), &descriptors)?;
    drop(sockets);

    // This ends when the owner stops the sandbox or dies.
    while let Ok((request, _)) = ipc_protocol::receive(&owner) {
        let answered = match request {
            PortRequest::List => {
                ipc_protocol::send(&owner, &(&os_backends::listening_ports() - &own_ports), &[])
            }
            PortRequest::Connect(port) => {
                let addresses = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
                let addresses = addresses.map(|address| SocketAddr::new(address, port));
                let stream = TcpStream::connect(&addresses[..]).ok();
                ipc_protocol::send(&owner, &(), stream.as_ref().map(AsFd::as_fd).as_slice())
            }
        };
        if answered.is_err() {
            break;
        }
    }
    commands.end_all();
    drop(dot_git_locks);
    Ok(())
}
