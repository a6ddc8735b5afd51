//! The types that every other module speaks in.

pub mod address;
pub mod backend;
pub mod change;
mod component;
pub mod constraint;
pub mod diagnostic;
pub mod digest;
pub mod encoding;
pub mod environment;
pub mod family;
pub mod files;
pub mod generated;
pub mod instance;
pub mod memo;
pub mod number;
pub mod observer;
pub mod path;
pub mod period;
mod pipeline;
#[cfg(test)]
mod properties;
pub mod requirement;
pub mod retry;
mod site;

pub mod secret;
pub mod settings;
pub mod source;
mod spec;
pub mod stage;
pub mod state;
pub mod text;
pub mod text_or_map;
pub mod version;

pub use change::ChangeSet;
pub use component::ComponentId;
pub use diagnostic::{Cause, Diagnostic, Error, Location, Result, Severity};
pub use digest::Digest;
pub use environment::{Environment, ProjectEnv};
pub use files::{Content, Files};
pub use instance::InstanceId;
pub use observer::Observer;
pub use path::RelPath;
pub use pipeline::{Pipeline, PipelineName};
pub use site::Site;
pub use source::Source;
pub use spec::Spec;
pub use stage::Stage;
pub use version::Version;
