//! A running peri that is given lines on a pipe, one at a time.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;

use super::{PATIENCE, Scene};

pub struct Script {
    child: Child,
    lines: mpsc::Receiver<String>,
}

impl Scene {
    pub fn script(&self) -> Script {
        self.start(&["--plain"])
    }

    pub fn start(&self, args: &[&str]) -> Script {
        Script::of(&mut self.command(args))
    }
}

impl Script {
    pub fn of(command: &mut Command) -> Self {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::inherit()).spawn().unwrap();
        let (stdout, (sender, lines)) = (child.stdout.take().unwrap(), mpsc::channel());
        std::thread::spawn(move || {
            BufReader::new(stdout).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self { child, lines }
    }

    #[cfg(unix)]
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn send(&mut self, line: &str) -> &mut Self {
        self.child.stdin.as_ref().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
        self
    }

    /// What is printed from here up to and including the first line that contains `needle`.
    #[track_caller]
    pub fn until(&mut self, needle: &str) -> String {
        let mut seen = String::new();
        loop {
            let Ok(line) = self.lines.recv_timeout(PATIENCE) else {
                panic!("{needle:?} never came after:\n{seen}")
            };
            seen += &format!("{line}\n");
            if line.contains(needle) {
                return seen;
            }
        }
    }

    /// Closes stdin, and returns the rest of the output.
    pub fn finish(mut self) -> String {
        self.wait();
        self.lines.iter().map(|line| line + "\n").collect()
    }

    pub fn wait(&mut self) -> ExitStatus {
        self.child.wait().unwrap()
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        self.wait();
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        self.kill();
    }
}
