//! A sealed home, scratch repositories and a scripted model, for tests. Failing is panicking.
#![allow(clippy::unwrap_used)]

pub mod model;
mod sandbox;
mod terminal;

use std::time::{Duration, Instant};

pub use self::sandbox::{Ran, Sandbox, is_alive, kill};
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

/// Asserts that the first text holds each of the others.
#[macro_export]
macro_rules! assert_has {
    ($text:expr, $($part:expr),+ $(,)?) => {{
        let text = $text.to_string();
        $(assert!(text.contains(&$part.to_string()), "expected {:?} in:\n{text}", $part);)+
    }};
}
