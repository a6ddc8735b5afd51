//! What went wrong, where, and what to do next.

use std::fmt;

use serde::Serialize;

use super::RelPath;

/// A value, or the diagnostics that say why there is none.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A file or folder, and perhaps a line in it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Location {
    pub file: RelPath,
    pub line: Option<u32>,
}

impl Location {
    pub fn line(file: &RelPath, line: u32) -> Self {
        Self {
            file: file.clone(),
            line: Some(line),
        }
    }
}

impl From<&RelPath> for Location {
    fn from(file: &RelPath) -> Self {
        Self {
            file: file.clone(),
            line: None,
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}", self.file),
            None => self.file.fmt(f),
        }
    }
}

/// How much a diagnostic matters, with the most serious first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

/// What a diagnostic is about, for code that must act on it. Code never reads a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    /// No code treats this diagnostic specially.
    Other,
    /// The command line asks for something that makes no sense.
    Usage,
    /// Nothing is wrong: time or someone else's work will clear the way.
    Waiting,
    /// The command waits for an apply, or for that apply's receipt.
    Unapplied,
    /// A receipt shows a failed apply, with no later success.
    ApplyFailed,
    /// This machine lacks something that exists elsewhere, such as the network, a submodule or
    /// git's objects. The commit itself may be fine, so the result must not be cached.
    Unreachable,
    /// A server has had too many requests.
    RateLimited,
    /// A token lacks a right.
    Forbidden,
    /// What was asked for is not there, and would not be on any other machine.
    NotFound,
    /// Something that may hold pins was not read.
    NotSeen,
    /// A version's folder is missing, which `vend pull` fixes.
    NotVendored,
    /// A state address is made from the folder's name, which `vend adopt` fixes.
    AddressFollowsFolder,
    /// Terraform finds that a caller does not fit a module's inputs or outputs.
    CallerMustAdapt,
    /// A plan would replace or delete resources.
    Destructive,
    /// A rollback moves more instances than the last promotion did.
    WiderThanLastPromotion,
    /// Two edits want the same bytes of a file.
    EditsCollide,
    /// A version is written in a form that the tool ignores, such as an unquoted number in Atmos.
    IgnoredVersion,
    /// A key is probably a misspelling of a known key.
    MisspeltKey,
}

/// One error, warning or note for the user.
///
/// The message says what happened, the location says where, and the hints say what to do next. Code
/// that must react to a diagnostic reads its [`Cause`], and never its message.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Diagnostic {
    pub severity: Severity,
    pub location: Option<Location>,
    pub message: String,
    pub details: Vec<String>,
    pub hints: Vec<String>,
    pub cause: Cause,
}

impl Diagnostic {
    pub fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self {
            severity,
            location: None,
            message: message.into(),
            details: Vec::new(),
            hints: Vec::new(),
            cause: Cause::Other,
        }
    }

    pub fn error(message: impl Into<String>) -> Self {
        Self::new(Severity::Error, message)
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, message)
    }

    pub fn note(message: impl Into<String>) -> Self {
        Self::new(Severity::Note, message)
    }

    pub fn at(mut self, location: impl Into<Location>) -> Self {
        self.location = Some(location.into());
        self
    }

    /// Sets the location, unless the diagnostic has one already.
    pub fn or_at(mut self, location: Option<Location>) -> Self {
        self.location = self.location.or(location);
        self
    }

    pub fn detail(self, detail: impl Into<String>) -> Self {
        self.details([detail])
    }

    pub fn details(mut self, details: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.details.extend(details.into_iter().map(Into::into));
        self
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        self.hints([hint.into()])
    }

    pub fn hints(mut self, hints: impl IntoIterator<Item = String>) -> Self {
        self.hints.extend(hints);
        self
    }

    pub fn with_severity(mut self, severity: Severity) -> Self {
        self.severity = severity;
        self
    }

    pub fn caused_by(mut self, cause: Cause) -> Self {
        self.cause = cause;
        self
    }

    /// Puts text before the message.
    pub fn prefixed(mut self, prefix: &str) -> Self {
        self.message.insert_str(0, prefix);
        self
    }

    /// Whether two diagnostics have the same message, even if their locations differ.
    pub fn says_the_same_as(&self, other: &Self) -> bool {
        self.message == other.message
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// The diagnostic as the result of a function that failed.
    pub fn fail<T>(self) -> Result<T> {
        Err(self.into())
    }
}

impl Serialize for Diagnostic {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::json!({
            "severity": self.severity,
            "message": self.message,
            "file": self.location.as_ref().map(|place| &place.file),
            "line": self.location.as_ref().and_then(|place| place.line),
            "details": self.details,
            "hints": self.hints,
        })
        .serialize(serializer)
    }
}

/// Why something failed: one diagnostic or several.
#[derive(Clone, Debug)]
pub struct Error {
    pub diagnostics: Vec<Diagnostic>,
}

impl Error {
    pub fn is_waiting(&self) -> bool {
        self.has_cause(Cause::Waiting) || self.has_cause(Cause::Unapplied)
    }

    pub fn has_cause(&self, cause: Cause) -> bool {
        self.diagnostics
            .iter()
            .any(|diagnostic| diagnostic.cause == cause)
    }

    /// Fails with the given problems, once each, if there are any.
    pub fn unless_empty(problems: impl IntoIterator<Item = Diagnostic>) -> Result<()> {
        let distinct: indexmap::IndexSet<_> = problems.into_iter().collect();
        if distinct.is_empty() {
            return Ok(());
        }
        Err(Self {
            diagnostics: distinct.into_iter().collect(),
        })
    }

    /// Gathers every result, so that one run shows every problem.
    pub fn collect<T>(results: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
        let mut values = Vec::new();
        let mut problems = Vec::new();
        for result in results {
            match result {
                Ok(value) => values.push(value),
                Err(error) => problems.extend(error.diagnostics),
            }
        }
        Self::unless_empty(problems).map(|()| values)
    }

    pub fn map(mut self, change: impl FnMut(Diagnostic) -> Diagnostic) -> Self {
        self.diagnostics = self.diagnostics.into_iter().map(change).collect();
        self
    }

    pub fn or_at(self, location: Option<Location>) -> Self {
        self.map(|diagnostic| diagnostic.or_at(location.clone()))
    }

    /// The first diagnostic's message, for quoting inside another message.
    pub fn message(&self) -> &str {
        self.diagnostics.first().map_or("", |first| &first.message)
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self {
            diagnostics: vec![diagnostic],
        }
    }
}

impl IntoIterator for Error {
    type Item = Diagnostic;
    type IntoIter = std::vec::IntoIter<Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.diagnostics.into_iter()
    }
}
