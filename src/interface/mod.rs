//! What a Terraform module says about itself.

mod module;

pub use module::{Module, is_terraform_file};
