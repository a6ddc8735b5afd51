//! What a Terraform module says about itself, and the class of a change to that.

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
