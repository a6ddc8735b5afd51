//! The output that several commands share. Output that only one command prints is in that command's
//! file.

mod chart;
pub mod coverage;
pub mod diff;
pub mod findings;
pub mod history;
pub mod html;
pub mod interface;
pub mod matrix;
pub mod moves;
mod page;
pub mod plans;
pub mod pulled;
pub mod receipts;
pub mod standing;
mod table;
pub mod trains;
pub mod unpinned;

pub use self::page::{BOLD, CYAN, DIM, GREEN, PLAIN, Page, RED, YELLOW};
pub use self::table::{Cell, Table, or_dash, plain, styled};

/// A value as text, or an empty string for None.
pub fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
