//! The types that every other room speaks in.

pub mod change;
pub mod constraint;
pub mod diagnostic;
pub mod digest;
pub mod encoding;
pub mod environment;
pub mod family;
pub mod files;
pub mod instance;
pub mod observer;
pub mod path;
pub mod period;
#[cfg(test)]
mod properties;
pub mod requirement;
pub mod retry;
pub mod rule;
pub mod secret;
pub mod settings;
pub mod source;
pub mod stage;
pub mod state;
pub mod text;
mod text_or_map;
pub mod version;

pub use change::ChangeSet;
pub use diagnostic::{Cause, Diagnostic, Error, Location, Result, Severity};
pub use digest::Digest;
pub use environment::{Environment, ProjectEnv};
pub use files::{Content, Files};
pub use instance::{Instance, InstanceId};
pub use observer::Observer;
pub use path::RelPath;
pub use settings::Settings;
pub use source::Source;
pub use stage::Stage;
pub use version::Version;
