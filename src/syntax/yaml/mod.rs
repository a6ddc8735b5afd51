//! Reads YAML with the position of every value, and edits it without reformatting.

mod cst;
pub mod edit;
mod lower;
mod node;
mod splice;
pub mod typed;

pub use node::{Document, Extent, Layers, ListStrategy, MAX_NESTING, Map, Node, Value, merge};
