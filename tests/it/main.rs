//! Every integration test, in one binary, because each would take long to link.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking, in its helpers too")]

mod access;
mod advice;
mod commands;
mod daemon;
mod damage;
mod formats;
mod kills;
mod layouts;
mod limits;
mod model;
mod picking;
mod sampling;
mod scripts;
mod soak;
mod space;
mod support;
mod tpch;
