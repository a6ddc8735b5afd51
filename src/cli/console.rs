//! Prints results to stdout, and progress and problems to stderr. It also works out the exit code.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use indexmap::IndexSet;
use indicatif::MultiProgress;
use serde::Serialize;
use terminal_size::{Width, terminal_size_of};

use super::progress::ProgressDisplay;
use super::render::{BOLD, CYAN, DIM, PLAIN, Page, RED, YELLOW, diff};
use crate::model::{Cause, ChangeSet, Diagnostic, Observer, RelPath, Result, Severity, secret};

const SCHEMA: u32 = 1;
/// Text output lists at most this many places for one repeated message. JSON lists all places.
const SAME_MESSAGE_SHOWN: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    /// For `history`
    Csv,
    /// For `history`, `check` and `diff`
    Markdown,
    /// For `check`
    Sarif,
    /// For `check`: GitHub annotations
    Github,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verbosity {
    Quiet,
    Normal,
    Verbose,
}

#[derive(Default)]
struct Reported {
    notices: IndexSet<Diagnostic>,
    /// The diagnostics that the result prints itself, such as the findings of `check`. They count
    /// towards the exit code, and are not printed again.
    in_result: Vec<Diagnostic>,
}

/// Prints everything that a command has to say, and remembers the diagnostics to decide the exit
/// code.
pub struct Console {
    pub format: Format,
    verbosity: Verbosity,
    /// Present when stderr is a terminal.
    terminal: Option<MultiProgress>,
    progress: Mutex<ProgressDisplay>,
    state: Mutex<Reported>,
    answered: AtomicBool,
    /// Whether `--quiet` has kept back a result, and with it any errors that the result lists.
    has_hidden_result: AtomicBool,
}

#[derive(Serialize)]
struct Envelope<'a, T> {
    schema: u32,
    #[serde(flatten)]
    result: &'a T,
    problems: Vec<&'a Diagnostic>,
    warnings: Vec<&'a Diagnostic>,
}

/// The JSON of a command that writes: its own result, with the changed files and the dry run's
/// diff.
#[derive(Serialize)]
struct WriteResult<'a, T> {
    #[serde(flatten)]
    result: &'a T,
    dry_run: bool,
    files: Vec<&'a RelPath>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<&'a str>,
}

impl Console {
    pub fn new(format: Format, verbosity: Verbosity) -> Self {
        let shows_progress = std::io::stderr().is_terminal() && verbosity != Verbosity::Quiet;
        let terminal = shows_progress.then(MultiProgress::new);
        Self {
            format,
            verbosity,
            progress: Mutex::new(ProgressDisplay::new(terminal.clone())),
            terminal,
            state: Mutex::default(),
            answered: false.into(),
            has_hidden_result: false.into(),
        }
    }

    fn is_quiet(&self) -> bool {
        self.verbosity == Verbosity::Quiet
    }

    pub fn is_verbose(&self) -> bool {
        self.verbosity == Verbosity::Verbose
    }

    fn state(&self) -> MutexGuard<'_, Reported> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Updates the progress display, and prints the log line that the update returns, if any.
    fn show_progress(&self, change: impl FnOnce(&mut ProgressDisplay) -> Option<String>) {
        let line = change(&mut self.progress.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some(line) = line
            && !self.is_quiet()
        {
            self.aside(&line);
        }
    }

    pub fn require_format(&self, extra: &[Format]) -> Result<()> {
        if matches!(self.format, Format::Text | Format::Json) || extra.contains(&self.format) {
            return Ok(());
        }
        Diagnostic::error("this command does not have that format")
            .hint("use `--format text` or `--format json`")
            .caused_by(Cause::Usage)
            .fail()
    }

    /// Lets diagnostics that the result itself shows count towards the exit code.
    pub fn count<'a>(&self, diagnostics: impl IntoIterator<Item = &'a Diagnostic>) {
        self.state()
            .in_result
            .extend(diagnostics.into_iter().cloned());
    }

    /// Reports an error in writing the output. A closed pipe is not an error, since the reader only
    /// wants no more.
    fn written(&self, outcome: std::io::Result<()>) {
        if let Err(error) = outcome
            && error.kind() != std::io::ErrorKind::BrokenPipe
        {
            self.notice(
                Diagnostic::error(format!("cannot write the result: {error}"))
                    .hint("check where the output goes"),
            );
        }
    }

    /// Prints bytes to stdout unchanged, for output such as CSV or a man page.
    pub fn raw(&self, bytes: impl AsRef<[u8]>) {
        self.answered.store(true, Ordering::Relaxed);
        let mut stdout = std::io::stdout().lock();
        self.written(
            stdout
                .write_all(bytes.as_ref())
                .and_then(|()| stdout.flush()),
        );
    }

    fn print(&self, page: &Page) {
        self.written(anstream::stdout().write_all(page.as_str().as_bytes()));
    }

    fn eprint(&self, page: &Page) {
        let write = || drop(anstream::stderr().write_all(page.as_str().as_bytes()));
        match &self.terminal {
            Some(terminal) => terminal.suspend(write),
            None => write(),
        }
    }

    /// Prints the result of a command that only reads, as JSON or through `text`. `result` must
    /// serialise as a map.
    pub fn answer<T: Serialize>(&self, result: &T, text: impl FnOnce(&mut Page)) {
        if self.format != Format::Json {
            let mut page = Page::with_width(output_width());
            text(&mut page);
            return self.print(&page);
        }
        let notices = self.state().notices.clone();
        let (problems, warnings) = notices.iter().partition(|notice| notice.is_error());
        let mut json = serde_json::to_vec_pretty(&Envelope {
            schema: SCHEMA,
            result,
            problems,
            warnings,
        })
        .unwrap_or_default();
        json.push(b'\n');
        self.raw(json);
    }

    /// Prints the result of a command that writes. A dry run prints the diff first.
    pub fn answer_written<T: Serialize>(
        &self,
        result: &T,
        changes: &ChangeSet,
        dry_run: bool,
        text: impl FnOnce(&mut Page),
    ) {
        let unified = dry_run.then(|| secret::masked(&changes.unified()));
        let written = WriteResult {
            result,
            dry_run,
            files: changes.iter().map(|(path, _)| path).collect(),
            diff: unified.as_deref(),
        };
        self.answer(&written, |page| {
            if let Some(unified) = &unified {
                diff::write(unified, page);
            }
            if self.is_quiet() {
                self.has_hidden_result.store(true, Ordering::Relaxed);
                return;
            }
            text(page);
            if dry_run {
                page.line(DIM, "Dry run: nothing was written.");
            }
        });
    }

    fn show(&self, diagnostic: &Diagnostic) {
        let (style, label) = match diagnostic.severity {
            Severity::Error if matches!(diagnostic.cause, Cause::Waiting | Cause::Unapplied) => {
                (YELLOW, "waiting")
            }
            Severity::Error => (RED, "error"),
            Severity::Warning => (YELLOW, "warning"),
            Severity::Note => (CYAN, "note"),
        };
        let mut page = Page::default();
        page.put(style.bold(), format!("{label}: "));
        page.line(
            if diagnostic.is_error() { BOLD } else { PLAIN },
            &diagnostic.message,
        );
        page.explain(diagnostic);
        self.eprint(&page);
    }

    /// A dim line on stderr.
    fn aside(&self, line: &str) {
        let mut page = Page::default();
        page.line(DIM, line);
        self.eprint(&page);
    }

    /// Reports how the command ended. In JSON even a failure is one document.
    pub fn finish(&self, result: Result<()>) -> Exit {
        if let Err(error) = result {
            for diagnostic in error {
                self.notice(diagnostic);
            }
            if self.format == Format::Json && !self.answered.load(Ordering::Relaxed) {
                self.answer(&serde_json::Map::new(), |_| {});
            }
        }
        let state = self.state();
        if self.has_hidden_result.load(Ordering::Relaxed) {
            for error in state
                .in_result
                .iter()
                .filter(|diagnostic| diagnostic.is_error())
            {
                self.show(error);
            }
        }
        Exit::of(state.notices.iter().chain(&state.in_result))
    }
}

/// The width that tables must fit: `COLUMNS`, or else the terminal's width. A pipe has no width, so
/// each row stays on one line for scripts.
fn output_width() -> Option<usize> {
    if let Ok(columns) = std::env::var("COLUMNS")
        && let Ok(width @ 1..) = columns.parse()
    {
        return Some(width);
    }
    let (Width(width), _) = terminal_size_of(std::io::stdout())?;
    Some(width.into())
}

impl Observer for Console {
    fn notice(&self, diagnostic: Diagnostic) {
        let mut state = self.state();
        let latest = state.notices.iter().rev().take(SAME_MESSAGE_SHOWN + 1);
        let repeats = latest
            .take_while(|earlier| earlier.says_the_same_as(&diagnostic))
            .count();
        let is_new = state.notices.insert(diagnostic.clone());
        drop(state);
        if !is_new || (self.is_quiet() && diagnostic.severity == Severity::Note) {
            return;
        }
        match (repeats, &diagnostic.location) {
            (0, _) | (_, None) => self.show(&diagnostic),
            (1..SAME_MESSAGE_SHOWN, Some(place)) => self.aside(&format!("  also at {place}")),
            _ if self.is_verbose() => self.show(&diagnostic),
            (SAME_MESSAGE_SHOWN, _) => self.aside("  and elsewhere; `--verbose` lists every place"),
            _ => {}
        }
    }

    fn begin(&self, work: &str) {
        self.show_progress(|progress| progress.begin(work));
    }

    fn advance(&self, work: &str, done: usize, total: usize) {
        self.show_progress(|progress| progress.advance(work, done, total, Instant::now()));
    }

    fn end(&self, work: &str) {
        self.show_progress(|progress| {
            progress.end(work);
            None
        });
    }

    fn trace(&self, line: &str) {
        if self.is_verbose() {
            self.aside(line);
        }
    }
}

/// The exit code of a command. If its diagnostics call for different codes, the variant that is
/// listed last wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Done,
    Waiting,
    Failed,
    Usage,
}

impl Exit {
    pub fn of<'a>(diagnostics: impl IntoIterator<Item = &'a Diagnostic>) -> Self {
        let errors = diagnostics
            .into_iter()
            .filter(|diagnostic| diagnostic.is_error());
        let exits = errors.map(|error| match error.cause {
            Cause::Waiting | Cause::Unapplied => Self::Waiting,
            Cause::Usage => Self::Usage,
            _ => Self::Failed,
        });
        exits.max().unwrap_or(Self::Done)
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Done => 0,
            Exit::Failed => 1,
            Exit::Usage => 2,
            Exit::Waiting => 3,
        })
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn the_worst_error_decides() {
        let failure = Diagnostic::error("");
        let warning = Diagnostic::warning("");
        let waiting = Diagnostic::error("").caused_by(Cause::Waiting);
        let usage = Diagnostic::error("").caused_by(Cause::Usage);
        for (diagnostics, expected) in [
            (vec![], Exit::Done),
            (vec![&warning], Exit::Done),
            (vec![&waiting, &warning], Exit::Waiting),
            (vec![&failure, &waiting], Exit::Failed),
            (vec![&usage, &failure], Exit::Usage),
        ] {
            assert_eq!(Exit::of(diagnostics), expected);
        }
    }
}
