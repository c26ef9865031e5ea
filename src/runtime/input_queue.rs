//! Takes in ops at all times: acts on those that cannot wait, and queues the rest.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::{State, attachments, commands, query};
use crate::protocol::{Event, FrontEnd, Input, Op, Outcome, Query, SandboxState, Status, Usage};
use crate::settings::Settings;

/// Something that needs the conversation, and so is done one at a time.
pub enum Work {
    Input(Input),
    /// A job has ended, and the model is to be told.
    JobEnded,
}

pub struct InputQueue {
    state: Arc<State>,
    ops: mpsc::UnboundedReceiver<Op>,
    inputs: VecDeque<Input>,
    /// The queries that wait for the work in hand, with their IDs.
    queries: VecDeque<(u64, Query)>,
    /// Messages for the running turn, which the agent takes between calls.
    steering: watch::Sender<Vec<String>>,
    steering_taken: watch::Receiver<Vec<String>>,
    jobs_changed: watch::Receiver<()>,
    usage_changed: watch::Receiver<Usage>,
    sandbox_changed: watch::Receiver<SandboxState>,
    settings_changed: watch::Receiver<Arc<Settings>>,
    /// Cancels the work in hand.
    working: Option<CancellationToken>,
    /// How the last work ended, until `Event::Idle` has said so.
    outcome: Option<Outcome>,
    shown_status: Option<Status>,
    shown_inputs: Vec<Input>,
}

impl InputQueue {
    pub fn new(
        state: Arc<State>,
        ops: mpsc::UnboundedReceiver<Op>,
        steering: watch::Sender<Vec<String>>,
    ) -> Self {
        let mut queue = Self {
            jobs_changed: state.tools.jobs().changes(),
            usage_changed: state.usage.subscribe(),
            sandbox_changed: state.sandbox.changes(),
            settings_changed: state.settings.changes(),
            steering_taken: steering.subscribe(),
            state,
            ops,
            inputs: VecDeque::new(),
            queries: VecDeque::new(),
            steering,
            working: None,
            outcome: None,
            shown_status: None,
            shown_inputs: Vec::new(),
        };
        queue.show_changes();
        queue
    }

    /// Waits for the next work, and reports when the runtime becomes busy or idle. `None` when it is time to exit.
    pub async fn next_work(&mut self) -> Option<Work> {
        while !self.state.quit.is_cancelled() {
            if let Some((id, query)) = self.queries.pop_front() {
                query::answer(self.state.clone(), id, query).await;
                continue;
            }
            let tools = &self.state.tools;
            let job_ended = (tools.front_end() == FrontEnd::Terminal && tools.jobs().should_wake_model())
                .then_some(Work::JobEnded);
            let work = self.inputs.pop_front().map(Work::Input).or(job_ended);
            self.show_changes();
            match (work, self.outcome.take()) {
                (Some(work), last_outcome) => {
                    if last_outcome.is_none() {
                        self.state.events.send(Event::Busy);
                    }
                    return Some(work);
                }
                (None, Some(outcome)) => {
                    self.state.events.send(Event::Idle { outcome, refused: self.state.asker.take_refusals() })
                }
                (None, None) => self.listen().await,
            }
        }
        None
    }

    /// Runs `work` while still taking ops. Work that `yields` only fills a menu, and is cancelled by the next input.
    pub async fn listen_during(
        &mut self,
        work: impl Future<Output = Outcome>,
        cancel: &CancellationToken,
        yields: bool,
    ) -> Outcome {
        let mut work = pin!(work);
        self.working = Some(cancel.clone());
        loop {
            tokio::select! {
                biased;
                outcome = &mut work => return outcome,
                () = self.listen() => self.show_changes(),
            }
            if yields && !(self.inputs.is_empty() && self.queries.is_empty()) {
                cancel.cancel();
            }
        }
    }

    /// Runs what comes before the first work, while inputs queue up.
    pub async fn listen_before<T>(&mut self, preparing: impl Future<Output = T>) -> T {
        let mut preparing = pin!(preparing);
        loop {
            tokio::select! {
                biased;
                prepared = &mut preparing => return prepared,
                () = self.listen() => {}
            }
        }
    }

    pub fn finished(&mut self, outcome: Outcome) {
        self.working = None;
        self.outcome = Some(outcome);
        // The turn ended before it could be steered.
        for text in self.steering.send_replace(Vec::new()).into_iter().rev() {
            self.inputs.push_front(Input::Message(text));
        }
    }

    /// Waits for one op or change, and acts on it.
    async fn listen(&mut self) {
        let quitting = self.state.quit.is_cancelled();
        let shows_ages = self.state.viewer.is_watching() && !self.state.tools.jobs().running().is_empty();
        tokio::select! {
            biased;
            op = self.ops.recv(), if !quitting => self.take(op.unwrap_or(Op::Shutdown)),
            () = self.state.quit.cancelled(), if !quitting => self.state.tools.jobs().stop_all(),
            _ = self.jobs_changed.changed() => self.show_jobs(),
            () = tokio::time::sleep(Duration::from_secs(1)), if shows_ages => self.show_jobs(),
            _ = self.usage_changed.changed() => {}
            _ = self.sandbox_changed.changed() => {}
            _ = self.settings_changed.changed() => {}
            _ = self.steering_taken.changed() => {}
        }
    }

    fn show_jobs(&self) {
        self.state.events.send(Event::MenuUpdate(commands::jobs_menu(&self.state)));
    }

    fn take(&mut self, op: Op) {
        let state = self.state.clone();
        let is_working = self.working.is_some();
        match op {
            Op::Submit(Input::Message(text)) | Op::Steer(text) if text.trim().is_empty() => {
                self.end_without_work(Outcome::Done)
            }
            Op::Submit(Input::Slash(line)) if is_working && commands::acts_at_once(&line) => {
                tokio::spawn(async move { state.outcome(commands::run_at_once(&state, &line).await) });
            }
            Op::Submit(input) => self.inputs.push_back(input),
            // Preparing an image takes time, so such a message is queued.
            Op::Steer(text) if is_working && !attachments::mentions_image(&text) => {
                self.steering.send_modify(|waiting| waiting.push(text))
            }
            Op::Steer(text) => self.inputs.push_back(Input::Message(text)),
            Op::Query { id, query: query @ (Query::SelectShell(_) | Query::SelectModel(_)) } => {
                self.queries.push_back((id, query))
            }
            Op::Query { id, query } => drop(tokio::spawn(query::answer(state, id, query))),
            Op::Attach(image) => state.attachments.lock().push(image),
            Op::PasteImage => drop(tokio::spawn(attachments::paste(state))),
            Op::TakeBack => self.take_back(),
            Op::Interrupt => self.interrupt(),
            Op::Background => state.tools.jobs().move_foreground_to_background(),
            Op::NextApprovalMode => {
                state.outcome(commands::set_mode(&state, state.settings.get().approve.next().name()));
            }
            Op::Answer { question, answer } => state.asker.answer(question, answer),
            Op::ProviderKey(key) => state.key_prompt.answer(key),
            Op::Watch(id) => state.viewer.watch(id.and_then(|id| state.tools.jobs().find(&id).ok())),
            Op::ReadLog(id) => state.viewer.read_log(id.map(|id| (state.tools.jobs().find(&id).ok(), id))),
            Op::Keys(bytes) => state.viewer.type_keys(bytes),
            Op::Resize(size) => state.viewer.resize(size),
            Op::Detach => state.viewer.detach(),
            Op::Complete(line) => {
                state.events.send(Event::Completions { choices: commands::complete(&state, &line), line })
            }
            Op::Shutdown => {
                state.quit.cancel();
                // Jobs get their grace at the same time as the foreground command, not after it.
                state.tools.jobs().stop_all();
            }
        }
    }

    /// Returns the last waiting input to the draft.
    fn take_back(&mut self) {
        let mut last = self.inputs.pop_back();
        if last.is_none() {
            self.steering.send_modify(|waiting| last = waiting.pop().map(Input::Message));
        }
        if let Some(input) = last {
            self.state.events.send(Event::Draft { inputs: vec![input] });
        }
    }

    /// Cancels the work in hand, and returns every waiting input to the draft.
    fn interrupt(&mut self) {
        if let Some(work) = &self.working {
            work.cancel();
        }
        let inputs = self.waiting_inputs();
        self.inputs.clear();
        self.steering.send_replace(Vec::new());
        if !inputs.is_empty() {
            self.state.events.send(Event::Draft { inputs });
            self.end_without_work(Outcome::Interrupted);
        }
    }

    /// A front end that has submitted something waits for `Event::Idle`, even if no work came of it.
    fn end_without_work(&mut self, outcome: Outcome) {
        if self.working.is_none() {
            self.outcome.get_or_insert(outcome);
        }
    }

    fn waiting_inputs(&self) -> Vec<Input> {
        self.steering
            .borrow()
            .iter()
            .cloned()
            .map(Input::Message)
            .chain(self.inputs.iter().cloned())
            .collect()
    }

    fn show_changes(&mut self) {
        let status = self.state.status();
        if self.shown_status.as_ref() != Some(&status) {
            self.state.events.send(Event::Status(self.shown_status.insert(status).clone()));
        }
        let inputs = self.waiting_inputs();
        if inputs != self.shown_inputs {
            let lines = inputs.iter().map(Input::to_line).collect();
            self.state.events.send(Event::Queue { steering: self.steering.borrow().len(), lines });
            self.shown_inputs = inputs;
        }
    }
}
