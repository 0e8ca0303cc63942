//! The end-to-end tests, in one binary with a module for each topic. `vktape_tests` says how to write one.

mod cli;
mod codec;
mod doubles;
mod layouts;
