//! The time, to the millisecond that records keep.

use jiff::Timestamp;

pub fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
}
