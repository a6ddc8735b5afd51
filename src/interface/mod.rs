//! Reads what a Terraform module says about itself, and compares two versions of a module.
//!
//! A [`Module`] is the parsed files of one folder. A [`Surface`] is the part of a module that
//! callers and their states depend on: inputs, outputs, resource addresses and provider
//! requirements. A [`Comparison`] of two surfaces says whether an upgrade is major, minor or a
//! patch. The module also reads the JSON of a plan.
//!
//! Nothing here runs Terraform. Expressions in resources are compared as text, so only a plan can
//! tell what a changed argument does.

mod backend;
mod calls;
pub mod change;
pub mod changelog;
mod comparison;
mod module;
pub mod moved;
mod moved_address;
pub mod plan;
pub mod reversal;
mod surface;
mod tree;

pub use backend::BackendConfig;
pub use calls::{Callee, ModuleCall};
pub use comparison::Comparison;
pub use module::{GENERATED_BACKEND, Module, Program, RootValues, is_override, is_terraform_file};
pub use moved_address::MovedAddress;
pub use surface::{Published, Surface};
pub use tree::{LoadedModule, NOT_RUN, is_module, load_tree, modules_in};
