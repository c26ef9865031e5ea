//! Reads a Unix terminal.

use std::io;
use std::time::Duration;

use crossterm::event::{Event, EventStream, poll, read};

pub type Events = EventStream;

pub fn events() -> Events {
    EventStream::new()
}

/// The next event, if it comes within `patience`.
pub fn within(patience: Duration) -> io::Result<Option<Event>> {
    if poll(patience)? { read().map(Some) } else { arrived() }
}

/// The next event, if it has arrived already. crossterm does not look at all once its timeout has passed, so that
/// cannot be zero, and a thread that was preempted needs another try.
pub fn arrived() -> io::Result<Option<Event>> {
    let look = || poll(Duration::from_micros(25));
    (look()? || look()? || look()?).then(read).transpose()
}
