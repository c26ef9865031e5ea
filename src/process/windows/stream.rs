//! Our ends of a command's pipes or ConPTY. Anonymous pipes can only block, so each has a thread.

use std::io::{Read, Write};
use std::time::Duration;

use portable_pty::{MasterPty, PtySize};
use tokio::sync::mpsc;

use crate::protocol::Size;

pub fn pty_size(size: Size) -> PtySize {
    PtySize { rows: size.rows.get(), cols: size.cols.get(), ..PtySize::default() }
}

/// The reading end of a command's pipe or ConPTY.
pub struct Output {
    chunks: mpsc::Receiver<Vec<u8>>,
    unread: std::io::Cursor<Vec<u8>>,
}

impl Output {
    /// How long to wait for the end of the stream after a tree has gone. Only a process that a service has started for
    /// the command, outside its job, can delay the end that long.
    pub const DRAIN: Duration = Duration::from_secs(1);

    pub(super) fn new(mut reader: impl Read + Send + 'static) -> Self {
        let (sender, chunks) = mpsc::channel(2);
        std::thread::spawn(move || {
            let mut buffer = vec![0; 64 * 1024];
            while let Ok(length @ 1..) = reader.read(&mut buffer) {
                if sender.blocking_send(buffer[..length].to_vec()).is_err() {
                    break;
                }
            }
        });
        Self { chunks, unread: Default::default() }
    }

    /// Returns the number of bytes read, or 0 at the end of the stream or on an error.
    pub async fn read(&mut self, buffer: &mut [u8]) -> usize {
        if self.unread.position() == self.unread.get_ref().len() as u64 {
            self.unread = std::io::Cursor::new(self.chunks.recv().await.unwrap_or_default());
        }
        self.unread.read(buffer).unwrap_or(0)
    }

    /// A thread is blocked reading the pipe, and would take part of what follows.
    pub fn hand_over(&self, _: std::process::Stdio) -> std::io::Result<()> {
        Err(std::io::Error::other("on Windows, a job can be kept only from its start"))
    }

    /// Windows never stops peri, so nothing is ever spooled.
    pub fn has_spooled(&self) -> bool {
        false
    }

    /// A pipe's size is fixed when it is made.
    pub fn enlarge(&self) -> bool {
        false
    }

    /// Throws away the rest of a stream that a detached process still holds.
    pub fn discard_rest(mut self) {
        tokio::spawn(async move { while self.chunks.recv().await.is_some() {} });
    }
}

enum Message {
    Bytes(Vec<u8>),
    Resize(Size),
}

/// The writing end of a command's stdin. Writes never block the caller. Dropping the `Input` closes the pipe
/// or the ConPTY.
pub struct Input(mpsc::Sender<Message>);

impl Input {
    pub(super) fn new(
        mut writer: Box<dyn Write + Send>,
        terminal: Option<Box<dyn MasterPty + Send>>,
    ) -> Self {
        let (sender, mut messages) = mpsc::channel(1024);
        // Closing a ConPTY blocks until its output has been read, so this thread does the closing too.
        std::thread::spawn(move || {
            while let Some(message) = messages.blocking_recv() {
                // Writing and resizing fail only when the program has gone.
                match message {
                    Message::Bytes(bytes) => drop(writer.write_all(&bytes)),
                    Message::Resize(size) => {
                        if let Some(terminal) = &terminal {
                            let _ = terminal.resize(pty_size(size));
                        }
                    }
                }
            }
        });
        Self(sender)
    }

    /// Writes `bytes` after whatever is queued, then closes the stream.
    pub async fn finish_with(self, bytes: Vec<u8>) {
        self.send(bytes);
    }

    /// Queues `bytes`. Returns false, and drops them, if the program has stopped reading.
    pub fn send(&self, bytes: Vec<u8>) -> bool {
        self.0.try_send(Message::Bytes(bytes)).is_ok()
    }

    /// ConPTY does not say.
    pub fn discipline(&self) -> crate::process::Discipline {
        crate::process::Discipline::Lines
    }

    pub fn resize(&self, size: Size) {
        let _ = self.0.try_send(Message::Resize(size));
    }
}
