//! The one way to the project's git repository.
//!
//! The installed git answers every question about refs, settings and trust, and makes every commit,
//! fetch and push. vend therefore works wherever git works: with reftable, in another user's
//! checkout that `safe.directory` allows, and with any name for the remote. Only the objects are
//! read in process, because a history has too many of them to ask a program for each.
//!
//! [`Repo`] is the entry point. A look-up that fails is always an error, and `None` always means
//! that git looked and found nothing.

mod commit_files;
mod mainline;
mod objects;
pub mod receipt_branch;
mod remote;
mod repo;
mod rules;

pub use self::commit_files::CommitFiles;
pub use self::mainline::Mainline;
pub use self::remote::{Pushed, Remote};
pub use self::repo::{Repo, author};
pub use self::rules::{Conversions, RulePreview};
