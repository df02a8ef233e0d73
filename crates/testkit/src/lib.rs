//! An isolated home, scratch repositories and a scripted model, for tests. Every helper panics on
//! failure.
#![allow(clippy::unwrap_used)]

mod gitea;
pub mod mock_model;
pub mod public_projects;
pub mod real_nomad;
pub mod registry_mirror;
mod terminal;
mod test_home;
mod tmpfs_disk;

use std::net::TcpListener;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

pub use self::gitea::GiteaServer;
pub use self::terminal::Terminal;
pub use self::test_home::{AUTO, CommandOutput, TestHome, is_alive, kill, until_dead};
pub use self::tmpfs_disk::TmpfsDisk;

/// Only a test that is going to fail waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(90);

/// Polls until `poll` returns a value. `what` names it in the panic after [`TIMEOUT`].
#[track_caller]
pub fn until<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + TIMEOUT;
    // A poll often starts a program, which takes CPU from what it waits for.
    let mut pause = Duration::from_millis(20);
    loop {
        if let Some(found) = poll() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(pause);
        pause = pause.mul_f32(1.3).min(Duration::from_millis(250));
    }
}

/// Polls until `condition` holds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    until(what, || condition().then_some(()));
}

/// Free ports, for tests in their own network namespace. They are below the ephemeral range, so
/// nothing else takes one while its server restarts.
pub fn ports<const N: usize>() -> [u16; N] {
    static NEXT: AtomicU16 = AtomicU16::new(14_000);
    let next = || NEXT.fetch_add(1, Ordering::Relaxed);
    let is_free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
    [(); N].map(|()| std::iter::repeat_with(next).find(is_free).unwrap())
}

/// Asserts that the first text holds each of the others.
#[macro_export]
macro_rules! assert_has {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let text = $text.to_string();
        $(assert!(text.contains(&$part.to_string()), "expected {:?} in:\n{text}", $part);)+
    }};
}
