//! Languages that users write: YAML and HCL with byte spans, Go templates and globs.

pub mod glob;
pub mod go_path;
pub mod hcl;

pub mod template;
pub mod yaml;
