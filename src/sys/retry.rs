//! Retries work that failed for a temporary reason.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use crate::model::settings::Retry;
use crate::model::{Diagnostic, Error, Observer, Result};

pub enum AttemptFailure {
    /// A temporary failure. `wait` is the delay that the server asked for.
    Transient {
        error: Error,
        wait: Duration,
    },
    Final(Error),
}

impl AttemptFailure {
    pub fn transient(error: impl Into<Error>) -> Self {
        Self::Transient {
            error: error.into(),
            wait: Duration::ZERO,
        }
    }
}

impl<E: Into<Error>> From<E> for AttemptFailure {
    fn from(error: E) -> Self {
        Self::Final(error.into())
    }
}

pub fn run<T>(
    retry: &Retry,
    observer: &dyn Observer,
    mut attempt: impl FnMut() -> Result<T, AttemptFailure>,
) -> Result<T> {
    let start = Instant::now();
    let mut number = 0;
    loop {
        number += 1;
        let (error, asked) = match attempt() {
            Ok(value) => return Ok(value),
            Err(AttemptFailure::Final(error)) => return Err(error),
            Err(AttemptFailure::Transient { error, wait }) if wait > retry.max_delay => {
                return Err(error);
            }
            Err(AttemptFailure::Transient { error, wait }) => (error, wait),
        };
        let chance = (RandomState::new().hash_one(number) % 2001) as f64 / 1000.0 - 1.0;
        let Some(delay) = retry.delay(number, start.elapsed(), chance) else {
            return Err(error);
        };
        let delay = delay.max(asked);
        observer.notice(Diagnostic::note(format!(
            "{}; trying again in {delay:.1?}",
            error.message()
        )));
        std::thread::sleep(delay);
    }
}
