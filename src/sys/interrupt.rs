//! Ctrl-C and termination: a write under way finishes, child processes end, and scratch folders go.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

use super::platform::{self, Ending};

const EXIT_INTERRUPTED: i32 = 130;
/// How long a child gets to clean up after being asked to end.
pub const GRACE: Duration = Duration::from_secs(2);

/// How long an interrupt waits for a child.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    Brief,
    /// Wait until the child has finished cleaning up, such as after creating test resources. Only a
    /// second interrupt ends the wait.
    Full,
}

impl Patience {
    pub fn ending(self) -> Ending {
        if self == Self::Full {
            Ending::Interrupted
        } else {
            Ending::Asked
        }
    }
}

/// The child processes and scratch folders to clean up when this process is interrupted.
pub struct Owned {
    pub children: BTreeMap<u32, Patience>,
    pub folders: Vec<PathBuf>,
}

static OWNED: Mutex<Owned> = Mutex::new(Owned {
    children: BTreeMap::new(),
    folders: Vec::new(),
});
static SIGNALS: AtomicUsize = AtomicUsize::new(0);
static WRITING: Mutex<()> = Mutex::new(());

/// Installs the signal handler. The handler costs a thread, so it is installed only once there is
/// something to clean up.
fn watch() {
    static INSTALLED: Once = Once::new();
    // Without a handler the default still applies, and the journal covers it.
    INSTALLED.call_once(|| drop(platform::on_interrupt(on_signal)));
}

/// Starts the shutdown on another thread, so that this thread can still receive a second signal.
fn on_signal() {
    if SIGNALS.fetch_add(1, Ordering::Relaxed) == 0
        && std::thread::Builder::new().spawn(leave).is_err()
    {
        leave();
    }
}

pub fn is_leaving() -> bool {
    SIGNALS.load(Ordering::Relaxed) > 0
}

fn leave() {
    let _no_new_writes = WRITING.lock();
    let owned = OWNED.lock().unwrap_or_else(PoisonError::into_inner);
    for (child, patience) in &owned.children {
        platform::end_group(*child, patience.ending());
    }
    let start = Instant::now();
    let is_awaited = |(child, patience): (&u32, &Patience)| {
        (*patience == Patience::Full || start.elapsed() < GRACE) && platform::group_lives(*child)
    };
    while SIGNALS.load(Ordering::Relaxed) == 1 && owned.children.iter().any(is_awaited) {
        std::thread::sleep(Duration::from_millis(10));
    }
    for child in owned.children.keys() {
        platform::end_group(*child, Ending::Forced);
    }
    for folder in &owned.folders {
        // There is no one left to tell of a failure.
        let _ = std::fs::remove_dir_all(folder);
    }
    std::process::exit(EXIT_INTERRUPTED);
}

/// Locks the list of things to clean up. Hold the guard while creating a child or a folder, so that
/// an interrupt cannot miss it.
pub fn owned() -> MutexGuard<'static, Owned> {
    watch();
    OWNED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Puts interrupts off until the guard is dropped.
pub fn defer() -> MutexGuard<'static, ()> {
    watch();
    WRITING.lock().unwrap_or_else(PoisonError::into_inner)
}
