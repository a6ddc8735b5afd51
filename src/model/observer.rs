//! How the lower rooms tell the user what is happening without printing.

use super::Diagnostic;

pub trait Observer: Sync {
    /// A warning or note that does not stop the command.
    fn notice(&self, diagnostic: Diagnostic);

    /// Slow work has begun.
    fn begin(&self, work: &str);

    fn end(&self, work: &str);

    /// Detail for `--verbose`.
    fn trace(&self, line: &str);
}

impl dyn Observer + '_ {
    pub fn during<T>(&self, work: &str, run: impl FnOnce() -> T) -> T {
        self.begin(work);
        let result = run();
        self.end(work);
        result
    }
}
