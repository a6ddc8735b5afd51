//! YAML: read with the place of every value, and edited without reprinting.

mod cst;
pub mod edit;
mod lower;
mod node;
mod splice;
pub mod typed;

pub use lower::{Extent, MAX_NESTING};
pub use node::{Document, Map, Node, Value};
pub use node::{Layers, ListStrategy, merge};
