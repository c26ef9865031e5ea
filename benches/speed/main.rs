//! `cargo bench [WORD]` times the release binary from the outside. See `docs/performance.md`.

#[cfg(target_os = "linux")]
mod checkpoints;
#[cfg(target_os = "linux")]
mod containers;
#[cfg(target_os = "linux")]
mod day;
#[cfg(target_os = "linux")]
mod features;
#[cfg(target_os = "linux")]
mod headline;
#[cfg(target_os = "linux")]
mod overheads;
#[cfg(target_os = "linux")]
#[path = "../../tests/e2e/support/mod.rs"]
#[expect(dead_code, unused_imports, unused_macros, reason = "the tests use more of it")]
mod support;
#[cfg(target_os = "linux")]
mod timing;

#[cfg(target_os = "linux")]
fn main() {
    headline::run_all();
    features::run_all();
    overheads::run_all();
    day::run_all();
    checkpoints::run_all();
    containers::run_all();
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("The benchmark reads /proc, so it runs only on Linux.");
}
