//! Works out how the pins got where they are.
//!
//! There are three sources. Git shows every pin that was committed ([`GitHistory`]). The records in
//! `.vend/history` say who made a move and why ([`Record`]). Receipts say what was applied. This
//! module combines them into a [`Timeline`] for each instance, and a [`Ledger`] for each component,
//! which is what the rules of lockstep read.
//!
//! Git decides what happened: a record that no commit confirms does not count. Renames never break
//! a timeline. Nothing here runs git or touches the disk.

pub mod applies;
pub mod as_applied;
mod evidence;
pub mod git_history;
pub mod handwritten;
pub mod journey;
pub mod ledger;
mod lineage;
pub mod markdown;
pub mod receipt;
pub mod record;
mod spelling;
pub mod starts;
pub mod store;
pub mod timeline;
pub mod trails;

pub use self::git_history::{Completeness, GitHistory};
pub use self::ledger::{Ledger, Ledgers, Sources};
pub use self::record::{Event, EventKind, Record};
pub use self::store::{Records, Stored};
pub use self::timeline::{Apply, ApplyState, Presence, Step, Timeline};
