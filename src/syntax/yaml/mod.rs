//! YAML: read with the place of every value, and edited without reprinting.

mod cst;
pub mod edit;
mod merge;
mod node;
pub mod typed;

pub use merge::{Layers, ListStrategy, merge};
pub use node::{Document, Map, Node, Value};
