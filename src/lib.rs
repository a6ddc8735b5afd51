#![allow(dead_code)]
mod fetch;
mod history;
mod interface;
mod manifest;
mod model;
mod policy;
mod stacks;
mod syntax;
mod sys;
mod workspace;
