//! Shows one call from its start to its end, and masks and bounds its result.

use std::sync::Arc;
use std::time::Instant;

use super::{Executor, Services};
use crate::jobs::Origin;
use crate::output::{bounded, first_line};
use crate::protocol::{Action, Call, CallEnd, CallId, Event, Shown};
use crate::tools::error::ToolError;
use crate::tools::result::{CallResult, Content, Done, Finding};

const MASK_NOTE: &str = "\n[Secrets are shown to you as [masked …]. The real text is unchanged, and an edit cannot match a mask.]";

pub struct CallReporter {
    services: Arc<Services>,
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
        Self { services: executor.services.clone(), call, started: None }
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

    pub fn end(mut self, result: Result<Done, ToolError>) -> CallResult {
        let millis = self.start().elapsed().as_millis() as u64;
        let finding = Finding::of(&result);
        let is_error = result.is_err();
        let is_refused = matches!(result, Err(ToolError::Refused { .. }));
        let mut done = result.unwrap_or_else(failure);
        let mut action = self.call.action;

        // Masking comes before any cut, which could leave half a key.
        let secrets = &self.services.secrets;
        action.for_each_text(&mut |text| secrets.mask_in_place(text));
        for text in [&mut done.output, &mut done.details, &mut done.summary] {
            *text = secrets.mask_found(text).into_owned();
        }
        let summary = first_line(&done.summary, 210);
        let output = if done.is_bounded { done.output } else { bounded(&done.output) };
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
