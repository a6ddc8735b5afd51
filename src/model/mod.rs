//! The types that all other modules share.
//!
//! They include the names of things ([`ComponentId`], [`Stage`], [`InstanceId`]), [`Version`],
//! paths ([`RelPath`]), read access to a tree of files ([`Files`]), edits in memory
//! ([`ChangeSet`]), and problems ([`Diagnostic`]).
//!
//! Nothing here touches the disk, the network or the clock, and no type prints a credential.

pub mod address;
pub mod backend;
pub mod change;
pub mod constraint;
pub mod diagnostic;
pub mod digest;
pub mod environment;
pub mod family;
pub mod files;
pub mod generated;
pub mod memo;
pub mod names;
pub mod observer;
pub mod path;
pub mod pipeline;
#[cfg(test)]
mod properties;
pub mod provenance;
pub mod secret;
pub mod settings;
mod site;
pub mod source;
mod suggestion;
pub mod text;
pub mod version;

pub use change::ChangeSet;
pub use diagnostic::{Cause, Diagnostic, Error, Location, Result, Severity};
pub use digest::Digest;
pub use environment::{Environment, ProjectEnv};
pub use files::{Content, Files};
pub use names::{ComponentId, InstanceId, InstanceKind, PipelineName, Spec, Stage};
pub use observer::Observer;
pub use path::RelPath;
pub use pipeline::Pipeline;
pub use site::Site;
pub use source::Source;
pub use suggestion::{MoveArgs, Suggestion, VersionArg};
pub use version::Version;
