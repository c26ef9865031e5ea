//! The app alone, with events in and cells out, on a clock that the test moves.

mod behaviour;
mod snapshots;

use std::time::{Duration, Instant};

use crossterm::event::{Event as TerminalEvent, KeyCode, KeyEvent, KeyModifiers};
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::protocol::*;
use crate::runtime::Ops;
use crate::tui::app::{App, Setup, Workers};

struct Rig {
    app: App,
    terminal: Terminal<TestBackend>,
    ops: UnboundedReceiver<Op>,
    workers: Workers,
    now: Instant,
    folder: tempfile::TempDir,
}

impl Rig {
    fn new(width: u16, height: u16) -> Self {
        let (sender, ops) = Ops::channel();
        let folder = tempfile::tempdir().unwrap();
        let setup = Setup {
            history_file: folder.path().join(".git/history"),
            workspace: Some(folder.path().into()),
            home: "/home/me".into(),
            ..Setup::default()
        };
        let (app, workers) = App::new(sender, setup);
        let mut rig = Self {
            now: app.started,
            app,
            terminal: Terminal::new(TestBackend::new(width, height)).unwrap(),
            ops,
            workers,
            folder,
        };
        rig.events([Event::Conversation { id: "id".into() }, Event::Status(status())]);
        rig
    }

    fn events(&mut self, events: impl IntoIterator<Item = Event>) -> &mut Self {
        events.into_iter().for_each(|event| self.app.event(event, self.now));
        self.screen();
        self
    }

    fn input(&mut self, input: TerminalEvent) -> &mut Self {
        self.app.input(input, self.now);
        self.events([])
    }

    fn key(&mut self, code: KeyCode) -> &mut Self {
        self.input(TerminalEvent::Key(code.into()))
    }

    fn control(&mut self, letter: char) -> &mut Self {
        self.input(TerminalEvent::Key(KeyEvent::new(KeyCode::Char(letter), KeyModifiers::CONTROL)))
    }

    fn text(&mut self, text: &str) -> &mut Self {
        text.chars().fold(self, |rig, c| rig.key(if c == '\n' { KeyCode::Enter } else { KeyCode::Char(c) }))
    }

    fn after(&mut self, millis: u64) -> &mut Self {
        self.now += Duration::from_millis(millis);
        self.app.tick(self.now);
        self
    }

    fn resize(&mut self, width: u16, height: u16) -> &mut Self {
        self.terminal.backend_mut().resize(width, height);
        self.input(TerminalEvent::Resize(width, height))
    }

    /// Waits for one result from the TUI's own threads.
    fn woken(&mut self) -> &mut Self {
        let tokio = tokio::runtime::Builder::new_current_thread().build().unwrap();
        self.app.receive(tokio.block_on(self.workers.next()).unwrap());
        self
    }

    fn screen(&mut self) -> String {
        let frame = self.terminal.draw(|frame| self.app.draw(frame, self.now)).unwrap();
        let row = |cells: &[ratatui::buffer::Cell]| {
            cells.iter().map(|cell| cell.symbol()).collect::<String>().trim_end().to_owned() + "\n"
        };
        frame.buffer.content.chunks(frame.area.width.max(1).into()).map(row).collect()
    }

    /// What has been sent, less the ops that only keep the screen up to date.
    fn sent(&mut self) -> Vec<Op> {
        std::iter::from_fn(|| self.ops.try_recv().ok())
            .filter(|op| !matches!(op, Op::Complete(_) | Op::Resize(_) | Op::Watch(_)))
            .collect()
    }
}

fn status() -> Status {
    Status {
        model: Some("compat/mock".into()),
        shell: "Bash".into(),
        folder: "/home/me/project".into(),
        approve: crate::protocol::ApprovalMode::Ask,
        ..Status::default()
    }
}

fn command(id: CallId, text: &str) -> Call {
    Call {
        id,
        agent: None,
        by_user: false,
        action: Action::Command {
            command: text.into(),
            shell: "Bash".into(),
            syntax: Syntax::Posix,
            folder: "/home/me/project".into(),
        },
    }
}

fn ended(id: CallId, code: i32, output: &str) -> Event {
    Event::CallEnd(CallEnd {
        id,
        ok: code == 0,
        summary: format!("exit {code}"),
        exit_code: Some(code),
        millis: 1234,
        output: output.into(),
        is_error: false,
        log: None,
        job: None,
    })
}

fn question(call: Call) -> Event {
    Event::Question(Question {
        id: call.id,
        is_editable: matches!(call.action, Action::Command { .. }),
        stands_alone: false,
        call,
        reasons: vec!["`cargo test`: it is not known to only read".into()],
        manner: Vec::new(),
        for_run: None,
        always: Some("Always allow `cargo test` in this project".into()),
    })
}

fn said(text: &str) -> Event {
    Event::Text { text: text.into() }
}

fn numbered(lines: std::ops::Range<usize>) -> String {
    lines.map(|number| format!("line {number}.\n")).collect()
}

fn shells() -> Menu {
    let item = |name, path, id| MenuItem::new(id, [name, path, "Windows", id], format!("/shell use {id}"));
    let items = vec![
        MenuItem {
            current: true,
            ..item("Automatic (PowerShell)", r"C:\Program Files\PowerShell\7\pwsh.exe", "auto")
        },
        item("Git Bash", r"C:\Users\me\AppData\Local\Programs\Git\bin\bash.exe", "bash-1a2b3c"),
        MenuItem::new("wsl:A b", ["A b", "(choose a shell inside)", "WSL", ""], "/shell wsl \"A b\"".into()),
    ];
    Menu::new(Topic::Shells, "Shell", "", items)
}

const MARKDOWN: &str = "## Result\n\nThe **parser** was `off by one`, see [the notes](https://example.com/notes).\n\n1. First, a line that is long enough to have to wrap at this width of screen\n   - nested\n2. Second\n\n> quoted\n\n| file | change |\n|---|---|\n| a.rs | fixed |\n\n```rust\nfn main() {\n\tlet x = \"1\";\n}\n```\nThat is all.";
