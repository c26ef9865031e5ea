//! Reads a Windows console.
//!
//! crossterm parses the records, except for the halves of a character beyond U+FFFF. It pairs each half's press with that
//! half's release, and so loses the character. Those records are therefore taken out before crossterm sees them.

use std::io;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyCode};
use crossterm_winapi::{Console, Handle};
use futures::stream::{self, BoxStream, StreamExt};
use tokio::sync::oneshot;
use windows_sys::Win32::Foundation::WAIT_FAILED;
use windows_sys::Win32::System::Console::{INPUT_RECORD, KEY_EVENT, KEY_EVENT_RECORD, PeekConsoleInputW};
use windows_sys::Win32::System::Threading::{INFINITE, WaitForSingleObject};

/// A character that is sent as if typed on the number pad comes with the release of this key.
const ALT: u16 = 0x12;

/// The latest half, which may be waiting for its other one. A process has only one console.
static HALF: AtomicU16 = AtomicU16::new(0);

pub type Events = BoxStream<'static, io::Result<Event>>;

pub fn events() -> Events {
    stream::repeat(()).then(|()| next()).boxed()
}

async fn next() -> io::Result<Event> {
    loop {
        if let Some(event) = arrived()? {
            return Ok(event);
        }
        // The thread reads nothing, so it can be left waiting when an editor takes over or peri exits.
        let (ready, is_ready) = oneshot::channel();
        std::thread::Builder::new().spawn(|| ready.send(wait(INFINITE)))?;
        is_ready.await.map_err(io::Error::other)??;
    }
}

/// The next event, if it comes within `patience`.
pub fn within(patience: Duration) -> io::Result<Option<Event>> {
    let deadline = Instant::now() + patience;
    loop {
        match (arrived()?, deadline.checked_duration_since(Instant::now())) {
            (None, Some(left)) => wait(left.as_millis() as u32 + 1)?,
            (event, _) => return Ok(event),
        }
    }
}

/// The next event, if it has arrived already.
pub fn arrived() -> io::Result<Option<Event>> {
    let handle = Handle::current_in_handle()?;
    while let Some(record) = peek(&handle)? {
        if let Some((half, key)) = surrogate(&record) {
            Console::from(handle.clone()).read_single_input_event()?;
            if (key.bKeyDown != 0 || key.wVirtualKeyCode == ALT)
                && let Some(Ok(c)) = char::decode_utf16([HALF.swap(half, Relaxed), half]).next()
                && c.len_utf16() == 2
            {
                return Ok(Some(Event::Key(KeyCode::Char(c).into())));
            }
        // With no time to wait, crossterm reads exactly one record, which may be no event.
        } else if crossterm::event::poll(Duration::ZERO)? {
            return crossterm::event::read().map(Some);
        }
    }
    Ok(None)
}

fn surrogate(record: &INPUT_RECORD) -> Option<(u16, KEY_EVENT_RECORD)> {
    // SAFETY: both unions hold only integers, for which any bytes are valid.
    let (key, unit) = unsafe { (record.Event.KeyEvent, record.Event.KeyEvent.uChar.UnicodeChar) };
    (u32::from(record.EventType) == KEY_EVENT && char::from_u32(unit.into()).is_none()).then_some((unit, key))
}

fn peek(handle: &Handle) -> io::Result<Option<INPUT_RECORD>> {
    let (mut record, mut count) = (INPUT_RECORD::default(), 0);
    // SAFETY: the handle is open, and there is room for the one record that is asked for.
    if unsafe { PeekConsoleInputW(handle.cast(), &raw mut record, 1, &raw mut count) } == 0 {
        return Err(io::Error::last_os_error());
    }
    Ok((count > 0).then_some(record))
}

/// Returns once the console has a record, or `millis` have passed.
fn wait(millis: u32) -> io::Result<()> {
    let handle = Handle::current_in_handle()?;
    // SAFETY: the handle is open until the wait has ended.
    if unsafe { WaitForSingleObject(handle.cast(), millis) } == WAIT_FAILED {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}
