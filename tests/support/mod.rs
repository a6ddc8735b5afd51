//! Real projects, repositories and servers for tests and benchmarks.

// A test is a story or a table, and reads best in one piece.
#![allow(clippy::too_many_lines)]
// Each test crate uses its own share of this.
#![allow(dead_code, unused_imports)]

pub mod guide;
pub mod registry;
pub mod rollout;
pub mod sandbox;
pub mod server;
pub mod stand_in;
pub mod trains;

pub use sandbox::{Dir, Run};
pub use server::{Reply, Request, Server};

/// Property tests draw the same cases in every run.
pub fn seeded(cases: u32) -> proptest::test_runner::TestRunner {
    use proptest::test_runner::{Config, RngSeed, TestRunner};
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })
}

/// The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, holds: impl Fn() -> bool) {
    for _ in 0..6000 {
        if holds() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    panic!("gave up waiting until {what}");
}

/// Whether `scripts/fault-tests` asks for the whole of each sweep.
pub fn is_full_sweep() -> bool {
    std::env::var_os("VEND_TEST_EVERY_FAULT").is_some()
}

/// Every `stride`th case of a sweep, or all of them in a full sweep.
pub fn sample<T>(cases: impl IntoIterator<Item = T>, stride: usize) -> impl Iterator<Item = T> {
    cases
        .into_iter()
        .step_by(if is_full_sweep() { 1 } else { stride })
}

/// Output or a file as text, for searching it.
#[expect(clippy::disallowed_methods, reason = "tests have this one place")]
pub fn text(bytes: impl AsRef<[u8]>) -> String {
    String::from_utf8_lossy(bytes.as_ref()).into_owned()
}
