//! `peri exec`: one turn, for scripts.

use std::io;
use std::process::ExitCode;

use super::printer::{Printer, flush};
use crate::protocol::{Event, Input, Op, Outcome};
use crate::runtime::Handle;

/// Runs one turn. Prints the answer to stdout and progress to stderr, or with `json` every event to stdout.
/// The exit code is success only if the turn finished.
pub async fn run(Handle { ops, mut events }: Handle, prompt: Input, json: bool) -> io::Result<ExitCode> {
    ops.send(Op::Submit(prompt));
    let mut out = Printer::default();
    let mut progress = Printer::default();
    // Only the last reply is the answer. Words before a call are progress.
    let mut reply = String::new();
    let mut reply_is_whole = false;
    let mut refusals = 0;
    let mut last_outcome = Outcome::Failed;
    while let Some(event) = events.next().await {
        match &event {
            Event::Idle { outcome, refused } => {
                refusals += refused;
                last_outcome = *outcome;
                out.line(&std::mem::take(&mut reply));
                ops.send(Op::Shutdown);
            }
            _ if json => {}
            Event::Text { text } => {
                if std::mem::take(&mut reply_is_whole) {
                    progress.line(&std::mem::take(&mut reply));
                }
                reply += text;
            }
            Event::Diff { .. } => out.progress(&event),
            Event::ReplyEnd => reply_is_whole = true,
            Event::ReplyDropped => reply.clear(),
            Event::CallStart(call) if call.agent.is_none() => {
                progress.line(&std::mem::take(&mut reply));
                progress.progress(&event);
            }
            _ => progress.progress(&event),
        }
        if json {
            out.text += &json_line(&event)?;
        }
        let is_last = matches!(event, Event::Exited { .. });
        if is_last && refusals > 0 && !json {
            let count =
                if refusals == 1 { "1 request was".into() } else { format!("{refusals} requests were") };
            progress.line(&format!("{count} refused, because nobody could be asked."));
        }
        if is_last || events.is_empty() {
            // Progress that nobody reads is no reason to stop.
            let _ = flush(&mut progress.text, io::stderr()).await;
            flush(&mut out.text, io::stdout()).await?;
        }
        if is_last {
            break;
        }
    }
    Ok(if last_outcome == Outcome::Done { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Serialises `event` as one line. DEL and the C1 controls are escaped too: JSON allows them, but a terminal
/// would act on them.
fn json_line(event: &Event) -> io::Result<String> {
    let mut line = serde_json::to_string(event)?;
    while let Some(control) = line.chars().find(|c| c.is_control()) {
        line = line.replace(control, &format!("\\u{:04x}", control as u32));
    }
    Ok(line + "\n")
}
