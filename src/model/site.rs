//! Where a value is written.

use std::ops::Range;

use super::{Location, RelPath};

/// The place of a value in a file, down to its bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    pub file: RelPath,
    pub line: u32,
    /// The bytes to replace. A computed value has none.
    pub span: Option<Range<usize>>,
}

impl Site {
    pub fn location(&self) -> Location {
        Location::line(&self.file, self.line)
    }
}
