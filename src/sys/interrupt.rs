//! Ctrl-C and termination: a write under way finishes, child processes end, and scratch folders go.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

use super::platform::{self, Ending};

const EXIT_INTERRUPTED: i32 = 130;
/// How long a child gets to clean up after being asked to end.
pub const GRACE: Duration = Duration::from_secs(2);

/// What must not outlive this process.
pub struct Owned {
    pub children: BTreeSet<u32>,
    pub folders: Vec<PathBuf>,
}

static OWNED: Mutex<Owned> = Mutex::new(Owned { children: BTreeSet::new(), folders: Vec::new() });
static WRITING: Mutex<()> = Mutex::new(());

/// The handler costs a thread, so it is set up only once there is something to protect.
fn watch() {
    static INSTALLED: Once = Once::new();
    // Without a handler the default still applies, and the journal covers it.
    INSTALLED.call_once(|| drop(ctrlc::set_handler(leave)));
}

fn leave() {
    let _no_new_writes = WRITING.lock();
    let owned = OWNED.lock().unwrap_or_else(PoisonError::into_inner);
    owned.children.iter().for_each(|child| platform::end_group(*child, Ending::Asked));
    let start = Instant::now();
    while start.elapsed() < GRACE && owned.children.iter().any(|child| platform::group_lives(*child)) {
        std::thread::sleep(Duration::from_millis(10));
    }
    owned.children.iter().for_each(|child| platform::end_group(*child, Ending::Forced));
    owned.folders.iter().for_each(|folder| drop(std::fs::remove_dir_all(folder)));
    std::process::exit(EXIT_INTERRUPTED);
}

/// Holding this while making a child or a folder means that none escapes an interrupt.
pub fn owned() -> MutexGuard<'static, Owned> {
    watch();
    OWNED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Puts interrupts off until the guard is dropped.
pub fn defer() -> MutexGuard<'static, ()> {
    watch();
    WRITING.lock().unwrap_or_else(PoisonError::into_inner)
}
