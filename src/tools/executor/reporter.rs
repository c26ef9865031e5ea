//! Shows one call from its start to its end, and masks and bounds its result.

use std::mem::take;
use std::sync::Arc;
use std::time::Instant;

use tokio::task::spawn_blocking;

use super::{Executor, Services};
use crate::jobs::Origin;
use crate::output::{WHOLE_BYTES, bounded, first_line};
use crate::process::Scratch;
use crate::protocol::{Action, Call, CallEnd, CallId, Event, Shown};
use crate::tools::error::ToolError;
use crate::tools::result::{CallResult, Content, Done, Finding, pointer_to_log};

const MASK_NOTE: &str = "\n[Secrets are shown to you as [masked …]. The real text is unchanged, and an edit cannot match a mask.]";

pub struct CallReporter {
    services: Arc<Services>,
    scratch: Arc<Scratch>,
    call: Call,
    started: Option<Instant>,
}

impl CallReporter {
    pub fn new(executor: &Executor, id: CallId, action: Action, origin: Origin) -> Self {
        let call = Call {
            id,
            agent: executor.child_label().map(str::to_owned),
            by_user: origin == Origin::User,
            action,
        };
        Self {
            services: executor.services.clone(),
            scratch: executor.jobs.scratch().clone(),
            call,
            started: None,
        }
    }

    pub fn call(&self) -> &Call {
        &self.call
    }

    /// Sets what the call is going to do. The user is shown that when the call is asked about, starts or fails.
    pub fn plan(&mut self, action: Action) {
        self.call.action = action;
    }

    /// Shows the call, unless it is on the screen already. Returns when it was first shown.
    pub fn start(&mut self) -> Instant {
        *self.started.get_or_insert_with(|| {
            self.services.events.send(Event::CallStart(self.call.clone()));
            Instant::now()
        })
    }

    /// Shows a command's new lines, and the unfinished line after them.
    pub fn output(&self, text: String, partial: String) {
        self.services.events.send(Event::CallOutput { id: self.call.id, text, partial });
    }

    pub async fn end(mut self, result: Result<Done, ToolError>) -> CallResult {
        let millis = self.start().elapsed().as_millis() as u64;
        let is_error = result.is_err();
        let is_refused = matches!(result, Err(ToolError::Refused { .. }));
        let mut done = result.unwrap_or_else(failure);
        if !done.is_bounded && done.output.len() > WHOLE_BYTES {
            self.shorten(&mut done).await;
        }
        let finding = Finding::of(&done);
        let mut action = self.call.action;

        // Masking comes before any cut, which could leave half a key.
        let secrets = &self.services.secrets;
        action.for_each_text(&mut |text| secrets.mask_in_place(text));
        for text in [&mut done.output, &mut done.details, &mut done.summary] {
            *text = secrets.mask_found(text).into_owned();
        }
        let summary = first_line(&done.summary, 210);
        let output = done.output;
        if let Action::Edit { diff, files, .. } = &mut action {
            files.clear();
            *diff = bounded(&secrets.mask_found(diff));
        }

        let gap = if output.is_empty() || done.details.is_empty() {
            ""
        } else if output.ends_with('\n') {
            "\n"
        } else {
            "\n\n"
        };
        let mut text = [&output, gap, &done.details].concat();
        if text.contains("[masked ") && secrets.masks().iter().any(|mask| text.contains(mask)) {
            text += MASK_NOTE;
        }
        let content =
            [Content::Text(text)].into_iter().chain(done.images.into_iter().map(Content::Image)).collect();
        let ok = !done.failed;
        let shown = Shown { action, ok, summary: summary.clone(), millis, output_bytes: output.len() };
        let id = self.call.id;
        let exit_code = done.exit_code;
        let log = done.log;
        self.services.events.send(Event::CallEnd(CallEnd {
            id,
            ok,
            summary,
            exit_code,
            millis,
            output,
            is_error,
            log,
            job: done.job,
        }));
        CallResult { content, is_error, is_refused, shown, finding, waiting_job: done.waiting_job }
    }

    /// Leaves the start and the end of a long output, and the path of a log that has it all. That can be many megabytes,
    /// so another thread does the work.
    async fn shorten(&self, done: &mut Done) {
        let (services, scratch, output) =
            (self.services.clone(), self.scratch.clone(), take(&mut done.output));
        let shortening = spawn_blocking(move || {
            let whole = services.secrets.mask_found(&output);
            (bounded(&whole), services.long_results.lock().add(scratch.folder(), &whole))
        });
        (done.output, done.log) = shortening.await.unwrap_or_else(|error| (format!("Error: {error}"), None));
        done.stable_text.get_or_insert_with(|| done.output.clone());
        if let Some(log) = &done.log {
            done.details = format!("{}\n{}", pointer_to_log(log), done.details).trim_end().to_owned();
        }
    }
}

fn failure(error: ToolError) -> Done {
    let text = format!("Error: {error}");
    let done = Done { failed: true, ..Done::new(error.summary(), "") };
    match error {
        // The user knows why, so only the model is told.
        ToolError::Refused { note: None } => Done { details: text, ..done },
        ToolError::Refused { note: Some(note) } => {
            Done { details: text, summary: format!("{}: {note}", done.summary), ..done }
        }
        _ => Done { output: text, ..done },
    }
}
