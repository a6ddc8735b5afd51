#![allow(dead_code)]
mod model;
mod syntax;
mod sys;
