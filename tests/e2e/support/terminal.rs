//! A program in a real pseudo-terminal, with an emulator to read its screen.
#![cfg(unix)]

use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};

use super::{PATIENCE, PERI, Scene};

/// What programs ask a terminal as they start: the cursor's place, its colours, and its kind.
const QUERIES: [(&str, &str); 4] = [
    ("\x1b[6n", "\x1b[1;1R"),
    ("\x1b]10;?", "\x1b]10;rgb:ffff/ffff/ffff\x1b\\"),
    ("\x1b]11;?", "\x1b]11;rgb:0000/0000/0000\x1b\\"),
    ("\x1b[c", "\x1b[?62c"),
];

pub struct Seen {
    pub emulator: vt100::Parser,
    pub bytes: Vec<u8>,
}

pub struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    master: Box<dyn MasterPty + Send>,
    keyboard: Arc<Mutex<Box<dyn Write + Send>>>,
    seen: Arc<(Mutex<Seen>, Condvar)>,
}

fn side(cells: u16) -> NonZeroU16 {
    NonZeroU16::new(cells).unwrap()
}

impl Scene {
    pub fn tui(&self) -> Terminal {
        let terminal = self.in_terminal(PERI, &self.flags);
        terminal.wait_for("Ask anything");
        terminal
    }

    pub fn in_terminal(&self, program: &str, args: &[impl AsRef<str>]) -> Terminal {
        let pair = portable_pty::native_pty_system()
            .openpty(PtySize { rows: 30, cols: 100, ..PtySize::default() })
            .unwrap();
        let mut command = CommandBuilder::new(program);
        command.env_clear();
        self.variables.iter().for_each(|(name, value)| command.env(name, value));
        command.args(args.iter().map(AsRef::as_ref));
        command.cwd(&self.work);
        let child = pair.slave.spawn_command(command).unwrap();
        let seen = Arc::new((
            Mutex::new(Seen { emulator: vt100::Parser::new(side(30), side(100), 0), bytes: Vec::new() }),
            Condvar::new(),
        ));
        let (mut reader, shared) = (pair.master.try_clone_reader().unwrap(), seen.clone());
        let keyboard = Arc::new(Mutex::new(pair.master.take_writer().unwrap()));
        let answers = keyboard.clone();
        std::thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(length @ 1..) = reader.read(&mut buffer) {
                for (_, answer) in QUERIES
                    .iter()
                    .filter(|(query, _)| memchr::memmem::find(&buffer[..length], query.as_bytes()).is_some())
                {
                    let _ = answers.lock().unwrap().write_all(answer.as_bytes());
                }
                let mut seen = shared.0.lock().unwrap();
                seen.emulator.process(&buffer[..length]);
                seen.bytes.extend(&buffer[..length]);
                shared.1.notify_all();
            }
        });
        Terminal { child, keyboard, master: pair.master, seen }
    }
}

impl Seen {
    pub fn text(&self) -> String {
        self.emulator.screen().rows(0, u16::MAX).collect::<Vec<_>>().join("\n")
    }

    /// The TUI brackets each frame, so half of one is never judged.
    fn is_between_frames(&self) -> bool {
        memchr::memmem::rfind(&self.bytes, b"\x1b[?2026")
            .is_none_or(|at| self.bytes.get(at + 7) == Some(&b'l'))
    }
}

impl Terminal {
    pub fn pid(&self) -> u32 {
        self.child.process_id().unwrap()
    }

    /// Types `keys`. A command's Enter is pressed once the command shows, since the two together would be a paste.
    pub fn keys(&mut self, keys: &str) -> &mut Self {
        let command = keys
            .strip_suffix('\r')
            .filter(|line| line.starts_with(['!', '/']) && !line.contains(char::is_control));
        let reads_keys = self.seen.0.lock().unwrap().emulator.screen().bracketed_paste();
        let Some(command) = command.filter(|_| reads_keys) else { return self.burst(keys) };
        let squeezed = |text: &str| text.split_whitespace().collect::<String>();
        let is_at_cursor = |seen: &Seen| {
            let screen = seen.emulator.screen();
            let (row, column) = screen.cursor_position();
            squeezed(&screen.contents_between(0, 0, row, column)).ends_with(&squeezed(command))
        };
        self.burst(command).wait_until(command, is_at_cursor);
        self.burst("\r")
    }

    /// Sends `keys` in one write.
    pub fn burst(&mut self, keys: &str) -> &mut Self {
        self.keyboard.lock().unwrap().write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Types a line into the TUI, and waits until it has been taken. Several lines in one write would be a paste.
    pub fn enter(&mut self, line: &str) -> &mut Self {
        let is_empty =
            |seen: &Seen| ["Ask anything", "Enter queues"].iter().any(|hint| seen.text().contains(hint));
        self.keys(line).wait_until("a draft", |seen| !is_empty(seen));
        self.keys("\r").wait_until("an empty draft", is_empty);
        self
    }

    /// The screen, as an error if `holds` did not come true within `limit`.
    pub fn watch(&self, limit: Duration, holds: impl Fn(&Seen) -> bool) -> Result<String, String> {
        let is_pending = |seen: &mut Seen| !(seen.is_between_frames() && holds(seen));
        let (seen, waited) =
            self.seen.1.wait_timeout_while(self.seen.0.lock().unwrap(), limit, is_pending).unwrap();
        if waited.timed_out() { Err(seen.text()) } else { Ok(seen.text()) }
    }

    /// Returns the screen.
    #[track_caller]
    pub fn wait_until(&self, what: &str, holds: impl Fn(&Seen) -> bool) -> String {
        match self.watch(PATIENCE, holds) {
            Ok(screen) => screen,
            Err(screen) => panic!("{what:?} never happened. The screen:\n{screen}"),
        }
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        self.wait_until(text, |seen| seen.text().contains(text))
    }

    #[track_caller]
    pub fn wait_gone(&self, text: &str) -> String {
        self.wait_until(&format!("the end of {text}"), |seen| !seen.text().contains(text))
    }

    /// Waits until a question takes answers, which its first choice shows by no longer being dim.
    #[track_caller]
    pub fn wait_for_question(&self) -> String {
        self.wait_until("a question", |seen| {
            let row = seen.text().lines().position(|line| line.contains("Yes, once"));
            row.and_then(|row| seen.emulator.screen().cell(row as u16, 2)).is_some_and(|cell| !cell.dim())
        })
    }

    /// Reads nothing from the program while `work` runs, as over a dead link.
    pub fn without_reading(&self, work: impl FnOnce()) {
        let _reader_waits = self.seen.0.lock().unwrap();
        work();
    }

    pub fn written(&self) -> String {
        String::from_utf8_lossy(&self.seen.0.lock().unwrap().bytes).into_owned()
    }

    pub fn resize(&self, cols: u16, rows: u16) {
        self.seen.0.lock().unwrap().emulator.set_size(side(rows), side(cols));
        self.master.resize(PtySize { rows, cols, ..PtySize::default() }).unwrap();
    }

    pub fn wait(&mut self) -> u32 {
        self.child.wait().unwrap().exit_code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            super::signal(self.pid(), rustix::process::Signal::KILL);
            self.wait();
        }
    }
}
