//! Periwinkle, a terminal agent that runs commands in the shell you choose.
//!
//! The library exists for the `peri` binary, its tests and its benchmarks. See `docs/architecture.md`.

pub mod acp;
pub mod agent;
pub mod approval;
pub mod backend;
pub mod checkpoint;
pub mod cli;
mod files;
pub mod guidance;
pub mod history;
pub mod images;
pub mod jobs;
pub mod mcp;
pub mod model;
mod net;
pub mod output;
pub mod process;
pub mod protocol;
pub mod runtime;
pub mod sandbox;
pub mod secrets;
pub mod settings;
pub mod shell;
pub mod tool_server;
pub mod tools;
pub mod tui;
pub mod wsl;

/// Property tests try the same cases on every run. `PERI_FUZZ=N` tries N times as many.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let cases = cases * std::env::var("PERI_FUZZ").map_or(1, |times| times.parse().unwrap());
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
