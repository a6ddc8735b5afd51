//! How the lower layers tell the user what is happening without printing.

use super::Diagnostic;

/// Hears of problems and progress while a command runs.
pub trait Observer: Sync {
    /// Something that does not stop the command. An error still decides its exit code.
    fn notice(&self, diagnostic: Diagnostic);

    /// Slow work has begun.
    fn begin(&self, work: &str);

    fn end(&self, work: &str);

    /// Detail for `--verbose`.
    fn trace(&self, line: &str);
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

/// Hears nothing, for a first look whose findings a second one repeats.
pub struct Deaf;

impl Observer for Deaf {
    fn notice(&self, _: Diagnostic) {}

    fn begin(&self, _: &str) {}

    fn end(&self, _: &str) {}

    fn trace(&self, _: &str) {}
}
