//! A sealed home, scratch repositories and a scripted model, for tests. Failing is panicking.
#![allow(clippy::unwrap_used)]

pub mod mirror;
pub mod model;
pub mod nomad;
pub mod projects;
mod sandbox;
mod terminal;

use std::net::TcpListener;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

pub use self::sandbox::{AUTO, Ran, Sandbox, is_alive, kill, until_dead};
pub use self::terminal::Terminal;

/// Only a test that is going to fail waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Waits for something that gives no notice.
#[track_caller]
pub fn until<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The same, for something that is either so or not.
#[track_caller]
pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    until(what, || is_so().then_some(()));
}

/// For a network of the tests' own. They are below the ones that the system gives out, so that none
/// is taken while its server restarts.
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
