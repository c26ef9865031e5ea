//! The limit on open files, which peri raises for itself alone.

use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

static INHERITED: OnceLock<Rlimit> = OnceLock::new();

/// The usual 1,024 are too few for the sandbox's ports and its proxy's connections.
pub fn raise_descriptor_limit() {
    let inherited = getrlimit(Resource::Nofile);
    if setrlimit(Resource::Nofile, Rlimit { current: inherited.maximum, ..inherited }).is_ok() {
        let _ = INHERITED.set(inherited);
    }
}

/// Call this in a child, since a program that uses `select` relies on the low limit. Async-signal-safe.
pub fn restore_descriptor_limit() {
    if let Some(inherited) = INHERITED.get() {
        let _ = setrlimit(Resource::Nofile, *inherited);
    }
}
