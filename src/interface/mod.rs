//! What a Terraform module says about itself, and the class of a change to that.

pub mod change;
mod comparison;
mod module;
pub mod moved;
pub mod plan;
mod surface;
mod types;

pub use comparison::Comparison;
pub use module::{Module, is_terraform_file};
pub use surface::Surface;
