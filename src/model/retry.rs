//! When to try a failed request again.

use std::time::Duration;

/// How delays grow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backoff {
    Constant,
    Linear,
    Exponential { multiplier: f64 },
}

/// How often to try, and how long to wait in between.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retry {
    pub max_attempts: u32,
    pub initial_delay: Duration,
    pub max_delay: Duration,
    pub max_elapsed: Duration,
    pub backoff: Backoff,
    /// The share of a delay, from 0 to 1, by which it may vary.
    pub jitter: f64,
}

impl Default for Retry {
    fn default() -> Self {
        Self {
            max_attempts: 3,
            initial_delay: Duration::from_millis(250),
            max_delay: Duration::from_secs(60),
            max_elapsed: Duration::from_secs(600),
            backoff: Backoff::Exponential { multiplier: 2.0 },
            jitter: 0.0,
        }
    }
}

impl Retry {
    /// The wait after failed attempt number `attempt`, or none when it is time to give up. `chance`
    /// is from -1 to 1.
    pub fn delay(&self, attempt: u32, elapsed: Duration, chance: f64) -> Option<Duration> {
        let factor = match self.backoff {
            Backoff::Constant => 1.0,
            Backoff::Linear => f64::from(attempt),
            Backoff::Exponential { multiplier } => multiplier.powf(f64::from(attempt - 1)),
        };
        let seconds = self.initial_delay.as_secs_f64() * factor * (1.0 + self.jitter * chance);
        let delay = Duration::try_from_secs_f64(seconds)
            .unwrap_or(self.max_delay)
            .min(self.max_delay);
        (attempt < self.max_attempts && elapsed.saturating_add(delay) < self.max_elapsed)
            .then_some(delay)
    }
}
