//! Confining this process, at the tier that it was told to.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::net::UnixListener;
use std::path::Path;

use inspan_core::sandbox::{NetworkHost, Tier};
use inspan_core::workspace::PORTS_PER_TASK;
use inspan_sys::{IoContext, files, long_socket_paths, process};

use super::detect_refused_connections::RefusedPorts;
use super::env_vars::CommandEnvironment;
use crate::ipc_protocol::StartRequest;
use crate::package_caches::PreparedCaches;
use crate::path_rules::{Access, PathRules};
use crate::redirect_to_worktree::{CheckoutRedirect, cargo_config};
use crate::{Error, os_backends};

/// Each with the host that it leads to, or `None` for the proxy.
type ProxyListeners = Vec<(Option<NetworkHost>, TcpListener)>;
/// What is left to do on the thread that starts commands, before the first.
type DeferredSetup = Box<dyn FnOnce() -> Result<(), Error> + Send>;

pub(super) struct RunningSandbox {
    pub(super) requests: UnixListener,
    pub(super) listeners: ProxyListeners,
    pub(super) path_rules: PathRules,
    pub(super) variables: CommandEnvironment,
    pub(super) refusals: RefusedPorts,
    pub(super) last_step: Option<DeferredSetup>,
    /// To hold until every command has ended.
    pub(super) dot_git_locks: Vec<File>,
}

/// What each tier prepares in its own way.
struct BackendSetup {
    caches: PreparedCaches,
    listeners: ProxyListeners,
    last_step: Option<DeferredSetup>,
    dot_git_locks: Vec<File>,
}

pub(super) fn confine(start: &StartRequest) -> Result<RunningSandbox, Error> {
    let StartRequest { spec, environment, dir, .. } = start;
    let redirect = CheckoutRedirect::new(spec, environment)?;
    let mut path_rules = PathRules::of(start)?;
    if let Some(cargo_dir) = &redirect.cargo_dir {
        files::private_dir(cargo_dir)?;
        path_rules.set(cargo_dir, Access::Write);
    }
    let cargo_config = cargo_config(environment);
    let requests = long_socket_paths::bind(&dir.socket()).at("listen on", dir.socket())?;
    let BackendSetup { mut caches, listeners, last_step, dot_git_locks } = match spec.tier {
        Tier::Full => with_namespaces(start, &mut path_rules)?,
        Tier::Partial | Tier::Off => without_namespaces(start, &mut path_rules)?,
    };
    let refusals = match spec.tier {
        #[cfg(target_os = "linux")]
        Tier::Full => RefusedPorts::watch(),
        _ => RefusedPorts::default(),
    };
    // With no terminal of its own, a command cannot type into the user's.
    process::leave_session();
    process::adopt_orphans().at("become the reaper of", &dir.0)?;
    #[cfg(target_os = "linux")]
    os_backends::drop_privileges().at("drop the privileges of", &dir.0)?;
    if let Some(copy) = caches.stale_copy.take() {
        copy.update();
    }
    caches.copy_cargo_config(cargo_config.as_deref());
    let variables = CommandEnvironment::new(start, caches, redirect, port_of(&listeners[0].1)?);
    Ok(RunningSandbox {
        requests,
        listeners,
        path_rules,
        variables,
        refusals,
        last_step,
        dot_git_locks,
    })
}

#[cfg(target_os = "linux")]
fn with_namespaces(
    start: &StartRequest,
    path_rules: &mut PathRules,
) -> Result<BackendSetup, Error> {
    use os_backends::namespaces;

    namespaces::hide_sockets(path_rules, &start.spec);
    for own in [start.dir.daemon_socket(), start.dir.git_crypt_socket()] {
        path_rules.entries.remove(&own);
    }
    // For files beside the worktrees. Each worktree is a mount of its own, and so stays in place.
    path_rules.set(&start.spec.workspace, Access::Write);
    // A sandbox of the other tier may have been killed.
    path_rules.dot_gits.iter().try_for_each(|(link, _)| link.restore())?;
    // Before its mounts are copied: one with a file open for writing cannot be made read-only.
    let filling = PreparedCaches::lock(&start.spec)?;
    namespaces::enter()?;
    let caches = PreparedCaches::prepare(start, path_rules, filling, |overlay| {
        namespaces::mount_overlay(overlay, &start.dir)
    })?;
    let listeners = forward(start, path_rules)?;
    namespaces::apply(path_rules, &start.dir)?;
    Ok(BackendSetup { caches, listeners, last_step: None, dot_git_locks: Vec::new() })
}

#[cfg(not(target_os = "linux"))]
fn with_namespaces(_: &StartRequest, _: &mut PathRules) -> Result<BackendSetup, Error> {
    Err(Error::Unsupported("only Linux has namespaces".to_owned()))
}

/// In a network of its own, each forwarded host gets a listener there, and a name that leads to it.
#[cfg(target_os = "linux")]
fn forward(start: &StartRequest, path_rules: &mut PathRules) -> Result<ProxyListeners, Error> {
    let mut listeners = Vec::new();
    let mut names = String::new();
    for (host, number) in start.forwarded.iter().zip(1..) {
        let port = host.port.unwrap_or_default();
        let address =
            if host.is_local() { Ipv4Addr::LOCALHOST } else { Ipv4Addr::new(127, 0, 2, number) };
        let listener = TcpListener::bind((address, port)).at("forward", host.to_string())?;
        listeners.push((Some(host.clone()), listener));
        if host.is_local() {
            let other = TcpListener::bind((std::net::Ipv6Addr::LOCALHOST, port));
            listeners.extend(other.map(|listener| (Some(host.clone()), listener)));
        } else {
            names += &format!("{address} {}\n", host.name);
        }
    }
    if !names.is_empty() {
        let text = names + &fs::read_to_string("/etc/hosts").unwrap_or_default();
        path_rules.set("/etc/hosts", Access::Replaced { text, variable: None });
    }
    // Last, so that it takes no port that is to be forwarded.
    listeners.insert(0, (None, proxy()?));
    Ok(listeners)
}

fn without_namespaces(
    start: &StartRequest,
    path_rules: &mut PathRules,
) -> Result<BackendSetup, Error> {
    let StartRequest { spec, dir, .. } = start;
    let mut caches = PreparedCaches::prepare(start, path_rules, None, |_| false)?;
    for (index, access) in path_rules.entries.values().enumerate() {
        if let Access::Replaced { text, variable: Some(variable) } = access {
            let copy = dir.public().join(index.to_string());
            fs::write(&copy, text).at("write", &copy)?;
            caches.variables.push((variable, copy));
        }
    }
    let dot_git_locks = protect_dot_gits(path_rules)?;
    // Without a network of its own it still has the machine's resolver, whose file may be in /run.
    path_rules.set(Path::new("/etc/resolv.conf"), Access::Read);
    let proxy = proxy()?;
    let own = (0..PORTS_PER_TASK).filter_map(|offset| spec.port.checked_add(offset));
    let forwarded = start.forwarded.iter().filter_map(|host| host.port);
    let ports: Vec<u16> = own.chain(forwarded).chain([port_of(&proxy)?]).collect();
    let last_step = restrict(start, path_rules, ports)?;
    Ok(BackendSetup { caches, listeners: vec![(None, proxy)], last_step, dot_git_locks })
}

/// For a git outside, each `.git` still names the real repository. A guard shows commands another text.
#[cfg(not(target_os = "macos"))]
fn protect_dot_gits(path_rules: &mut PathRules) -> Result<Vec<File>, Error> {
    let mut locks = Vec::new();
    for (link, _) in &path_rules.dot_gits {
        locks.push(link.protect(&link.real)?);
        path_rules.entries.insert(files::resolve(&link.target), Access::Read);
    }
    Ok(locks)
}

/// Seatbelt cannot show commands another text. So each `.git` names the private repository, which
/// only a git inside can use.
#[cfg(target_os = "macos")]
fn protect_dot_gits(path_rules: &mut PathRules) -> Result<Vec<File>, Error> {
    let mut locks = Vec::new();
    for (link, git_dir) in &path_rules.dot_gits {
        if *git_dir != link.real {
            os_backends::seatbelt::close_to_outside_git(git_dir)?;
            locks.push(link.protect(git_dir)?);
        }
        path_rules.entries.insert(files::resolve(&link.target), Access::Read);
    }
    Ok(locks)
}

#[cfg(target_os = "linux")]
fn restrict(
    start: &StartRequest,
    path_rules: &PathRules,
    ports: Vec<u16>,
) -> Result<Option<DeferredSetup>, Error> {
    let guards = os_backends::landlock::apply(start, path_rules, ports)?;
    Ok(Some(Box::new(|| os_backends::syscall_guards::apply(guards))))
}

#[cfg(target_os = "macos")]
fn restrict(
    start: &StartRequest,
    path_rules: &PathRules,
    ports: Vec<u16>,
) -> Result<Option<DeferredSetup>, Error> {
    let StartRequest { spec, dir, .. } = start;
    let sockets = [&spec.settings.paths[..], &[dir.public(), dir.socket()]].concat();
    os_backends::seatbelt::apply(&os_backends::seatbelt::profile(path_rules, &ports, &sockets))?;
    Ok(None)
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn restrict(_: &StartRequest, _: &PathRules, _: Vec<u16>) -> Result<Option<DeferredSetup>, Error> {
    Err(Error::Unsupported("inspan has no sandbox for this system".to_owned()))
}

fn proxy() -> Result<TcpListener, Error> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).at("listen on", NetworkHost::LOCAL)?)
}

fn port_of(listener: &TcpListener) -> Result<u16, Error> {
    Ok(listener.local_addr().at("listen on", NetworkHost::LOCAL)?.port())
}
