//! The rules about what a move asks of a module's caller.
//!
//! An upgrade is more than a pin: a version may rename an input or move a resource. `validity` says whether Terraform
//! would accept a caller on a version. `inputs` works out the edits that travel with a version, and those that a
//! rollback undoes. `way_back` places the `moved` blocks that a rollback needs.

pub mod inputs;
pub mod validity;
pub mod way_back;
