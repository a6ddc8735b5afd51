//! How pins got where they are: the written record, reconciled with git's past and today's pins.

pub mod conflict;
pub mod git_history;
pub mod handwritten;
pub mod ledger;
pub mod markdown;
pub mod record;
mod timeline;

pub use ledger::Ledger;
pub use record::{Record, Records};
pub use timeline::{Presence, Step, Timeline};
