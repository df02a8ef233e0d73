//! Arithmetic on timestamps that cannot overflow.

use std::time::Duration;

use jiff::Timestamp;

pub(crate) fn later(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}
