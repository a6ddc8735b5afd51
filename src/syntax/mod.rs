//! Parses the languages that users write: YAML, HCL, Go templates and globs.
//!
//! The main types are [`yaml::Node`] and [`hcl::Block`]. Both remember the bytes that each value
//! came from, so that vend can replace one value and leave the rest of the file untouched. Every
//! parser has limits on nesting and size. An evaluator gives either the value that the real tool
//! would give, or an unknown value.

pub mod glob;
pub mod go_path;
pub mod hcl;

pub mod template;
pub mod yaml;
