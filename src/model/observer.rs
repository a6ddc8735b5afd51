//! How the lower layers tell the user what is happening without printing.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::Diagnostic;

/// Hears of problems and progress while a command runs.
pub trait Observer: Sync {
    /// Reports a diagnostic that does not stop the command. An error still makes the command exit
    /// with 1.
    fn notice(&self, diagnostic: Diagnostic);

    /// Slow work has begun.
    fn begin(&self, work: &str);

    /// How far some work has come, which is worth showing only if it turns out to be slow.
    fn advance(&self, work: &str, done: usize, total: usize);

    fn end(&self, work: &str);

    /// Detail for `--verbose`.
    fn trace(&self, line: &str);
}

/// Counts the items of some work as they are done, from any thread.
pub struct Tally<'a> {
    observer: &'a dyn Observer,
    work: &'a str,
    done: AtomicUsize,
    total: usize,
}

impl<'a> Tally<'a> {
    pub fn new(observer: &'a dyn Observer, work: &'a str, total: usize) -> Self {
        observer.advance(work, 0, total);
        Self {
            observer,
            work,
            done: AtomicUsize::new(0),
            total,
        }
    }

    pub fn add(&self, items: usize) {
        let done = self.done.fetch_add(items, Ordering::Relaxed) + items;
        self.observer.advance(self.work, done, self.total);
    }

    /// Counts one item, and passes its result on.
    pub fn one<T>(&self, result: T) -> T {
        self.add(1);
        result
    }
}

impl Drop for Tally<'_> {
    fn drop(&mut self) {
        self.observer.end(self.work);
    }
}

impl dyn Observer + '_ {
    pub fn notice_all(&self, diagnostics: impl IntoIterator<Item = Diagnostic>) {
        for diagnostic in diagnostics {
            self.notice(diagnostic);
        }
    }

    /// Shows `work` as under way for as long as `run` takes.
    pub fn during<T>(&self, work: &str, run: impl FnOnce() -> T) -> T {
        self.begin(work);
        let result = run();
        self.end(work);
        result
    }
}

pub struct Deaf;

impl Observer for Deaf {
    fn notice(&self, _: Diagnostic) {}

    fn begin(&self, _: &str) {}

    fn advance(&self, _: &str, _: usize, _: usize) {}

    fn end(&self, _: &str) {}

    fn trace(&self, _: &str) {}
}

/// An observer that passes on progress counts, and drops everything else. It suits a first reading
/// whose diagnostics a second reading will repeat.
pub struct OnlyCounts<'a>(pub &'a dyn Observer);

impl Observer for OnlyCounts<'_> {
    fn notice(&self, _: Diagnostic) {}

    fn begin(&self, _: &str) {}

    fn advance(&self, work: &str, done: usize, total: usize) {
        self.0.advance(work, done, total);
    }

    fn end(&self, work: &str) {
        self.0.end(work);
    }

    fn trace(&self, _: &str) {}
}
