//! Languages that users write: YAML and HCL with byte spans, Go templates and globs.

pub mod glob;
pub mod hcl;
pub mod hcl_json;
pub mod template;
pub mod yaml;
