//! Events as lines of text. No control character from a command or a model gets through.

use std::collections::HashMap;
use std::io::{self, Write};
use std::time::Duration;

use crate::output::printable;
use crate::protocol::{Action, Call, CallEnd, CallId, Event, Level, elapsed};

/// Formats events into a buffer, which the caller writes out with `flush`.
#[derive(Default)]
pub struct Printer {
    /// Output that has not been flushed yet.
    pub text: String,
    mid_line: bool,
    /// The calls whose output is being shown as it comes.
    streams: HashMap<CallId, Stream>,
    /// The call that each agent is being shown making.
    current: Vec<(Option<String>, CallId)>,
    /// Calls that run beside one of those, and are shown whole once it has ended.
    held: Vec<(Call, Option<CallEnd>)>,
    /// Calls whose first output was not shown while they were held.
    unstreamed: Vec<CallId>,
    /// Calls whose diff a question has shown.
    pub asked: Vec<CallId>,
}

#[derive(Default)]
struct Stream {
    /// A typed command has a terminal, whose rows settle only as they scroll off. The user cannot wait for that.
    prints_ahead: bool,
    /// How many lines that have not settled are printed already.
    lines_ahead: usize,
    /// What is not printed yet, because it could be redrawn. `None` until there is output.
    tail: Option<String>,
}

impl Stream {
    /// Returns what to print now.
    fn take(&mut self, settled: &str, partial: &str) -> String {
        let whole_lines = partial.rfind('\n').filter(|_| self.prints_ahead).map_or(0, |end| end + 1);
        let (ahead, tail) = partial.split_at(whole_lines);
        self.tail = Some(tail.to_owned());
        let printed = std::mem::replace(&mut self.lines_ahead, ahead.matches('\n').count());
        [settled, ahead].concat().split_inclusive('\n').skip(printed).collect()
    }
}

impl Printer {
    pub fn write(&mut self, text: &str) {
        if !text.is_empty() {
            self.text += &printable(text);
            self.mid_line = !text.ends_with('\n');
        }
    }

    pub fn end_line(&mut self) {
        if self.mid_line {
            self.write("\n");
        }
    }

    /// Writes `text` on a line of its own. Empty text adds no blank line.
    pub fn line(&mut self, text: &str) {
        self.end_line();
        self.write(text);
        self.end_line();
    }

    /// Records that the terminal's echo of Enter has ended the current line.
    pub fn user_typed(&mut self) {
        self.mid_line = false;
    }

    /// Prints tool calls and notices. The caller prints the model's text.
    pub fn progress(&mut self, event: &Event) {
        match event {
            Event::CallStart(call) if self.current.iter().any(|(agent, _)| *agent == call.agent) => {
                self.held.push((call.clone(), None));
                self.unstreamed.push(call.id);
            }
            Event::CallOutput { id, .. } if self.unstreamed.contains(id) => {}
            Event::CallEnd(end)
                if let Some((_, held_end)) = self.held.iter_mut().find(|(call, _)| call.id == end.id) =>
            {
                *held_end = Some(end.clone());
            }
            Event::CallStart(call) => {
                self.current.push((call.agent.clone(), call.id));
                self.streams.insert(call.id, Stream { prints_ahead: call.by_user, ..Stream::default() });
                self.line(&heading(call));
                if let Action::Edit { diff, .. } = &call.action
                    && self.asked.extract_if(.., |id| *id == call.id).count() == 0
                {
                    self.line(&crate::output::bounded(diff));
                }
            }
            Event::CallOutput { id, text, partial } => {
                let fresh = self.streams.entry(*id).or_default().take(text, partial);
                self.write(&fresh);
            }
            Event::CallEnd(end) => {
                match self.streams.remove(&end.id).and_then(|stream| stream.tail) {
                    Some(tail) => self.write(&tail),
                    None => self.line(&end.output),
                }
                let log =
                    end.log.as_ref().map(|path| format!(" · more in {}", path.display())).unwrap_or_default();
                self.line(&format!(
                    "[{} · {}{log}]",
                    end.summary,
                    elapsed(Duration::from_millis(end.millis))
                ));
                self.show_next_held(end.id);
            }
            Event::Notice { level: Level::Info, text } | Event::Help { text } => self.line(text),
            Event::Diff { files } => {
                for file in files {
                    self.line(&file.to_text());
                }
            }
            Event::Notice { level: Level::Warning, text } => self.line(&format!("warning: {text}")),
            Event::Notice { level: Level::Error, text } => self.line(&format!("error: {text}")),
            _ => {}
        }
    }

    fn show_next_held(&mut self, ended: CallId) {
        self.unstreamed.retain(|id| *id != ended);
        let agent = self.current.extract_if(.., |(_, id)| *id == ended).next().map(|(agent, _)| agent);
        if let Some(index) = self.held.iter().position(|(call, _)| agent.as_ref() == Some(&call.agent)) {
            let (call, end) = self.held.remove(index);
            self.progress(&Event::CallStart(call));
            if let Some(end) = end {
                self.progress(&Event::CallEnd(end));
            }
        }
    }
}

/// Describes a call, such as `Bash $ ls`. The result has not been made printable.
pub fn heading(call: &Call) -> String {
    let (who, what) = call.action.heading();
    let agent = call.agent.as_ref().map(|agent| format!("(child agent: {agent}) ")).unwrap_or_default();
    format!("{agent}{who}{} {what}", if matches!(call.action, Action::Command { .. }) { " $" } else { ":" })
}

/// Writes and empties `text` on a blocking thread, so that a slow reader does not hold up the runtime.
pub async fn flush(text: &mut String, mut stream: impl Write + Send + 'static) -> io::Result<()> {
    let text = std::mem::take(text);
    if text.is_empty() {
        return Ok(());
    }
    tokio::task::spawn_blocking(move || stream.write_all(text.as_bytes()).and_then(|()| stream.flush()))
        .await?
}
