//! YAML: read with the place of every value, and edited without reprinting.

mod cst;
pub mod edit;
mod lower;
mod node;
mod splice;
pub mod typed;

pub use node::{Document, Extent, Layers, ListStrategy, MAX_NESTING, Map, Node, Value, merge};
