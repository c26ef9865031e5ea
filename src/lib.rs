//! Periwinkle, a terminal agent that runs commands in the shell you choose.
//!
//! The library exists for the `peri` binary, its tests and its benchmarks. See `docs/architecture.md`.

mod acp;
mod agent;
mod approval;
mod backend;
mod checkpoint;
pub mod cli;
mod files;
mod guidance;
mod history;
mod images;
mod jobs;
mod mcp;
mod model;
mod net;
mod output;
pub mod process;
mod protocol;
pub mod runtime;
mod sandbox;
mod secrets;
pub mod settings;
pub mod shell;
mod tool_server;
mod tools;
pub mod tui;
mod wsl;

/// Property tests try the same cases on every run. `PERI_FUZZ=N` tries N times as many.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let cases = cases * std::env::var("PERI_FUZZ").map_or(1, |times| times.parse().unwrap());
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
