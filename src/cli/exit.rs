//! The exit code, which follows from the diagnostics that a command reported and from nothing else.

use std::process::ExitCode;

use crate::model::{Cause, Diagnostic};

/// How a command ended. Where diagnostics disagree, the later variant wins.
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
