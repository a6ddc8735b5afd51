//! How pins got where they are: the written record, reconciled with git's history and today's pins.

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
