//! Languages that users write: YAML with byte spans, Go templates and globs.

pub mod glob;
pub mod template;
pub mod yaml;
