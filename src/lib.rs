#![allow(dead_code)]
mod fetch;
mod manifest;
mod model;
mod stacks;
mod syntax;
mod sys;
