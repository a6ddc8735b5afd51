#![allow(dead_code)]
mod model;
mod stacks;
mod syntax;
mod sys;
