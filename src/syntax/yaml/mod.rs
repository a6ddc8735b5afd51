//! YAML: read with the place of every value, and edited without reprinting.

mod cst;
pub mod edit;
mod extent;
mod lower;
mod merge;
mod node;
pub mod remove;
mod spelling;
mod splice;
pub mod typed;

pub use extent::{Extent, MAX_NESTING};
pub use merge::{Layers, ListStrategy, merge};
pub use node::{Document, Map, Node, Value};
