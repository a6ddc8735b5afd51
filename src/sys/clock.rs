//! Reads the clock, rounded to the millisecond precision that records have.

use jiff::Timestamp;

pub fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
}
