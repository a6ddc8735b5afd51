//! Ctrl-C and termination: child processes end, and a write under way finishes first.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use super::platform;

const EXIT_INTERRUPTED: i32 = 130;

static CHILDREN: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());
static WRITING: Mutex<()> = Mutex::new(());

/// The handler costs a thread, so it is set up only once there is something to protect.
fn watch() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        // Without a handler the default still applies, and the journal covers it.
        let _ = ctrlc::set_handler(|| {
            let _no_new_writes = WRITING.lock();
            let children = CHILDREN.lock().unwrap_or_else(PoisonError::into_inner);
            children.iter().for_each(|child| platform::end_group(*child, false));
            std::process::exit(EXIT_INTERRUPTED);
        });
    });
}

/// The running children. Holding this while spawning means that none escapes an interrupt.
pub fn children() -> MutexGuard<'static, BTreeSet<u32>> {
    watch();
    CHILDREN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Puts interrupts off until the guard is dropped.
pub fn defer() -> MutexGuard<'static, ()> {
    watch();
    WRITING.lock().unwrap_or_else(PoisonError::into_inner)
}
