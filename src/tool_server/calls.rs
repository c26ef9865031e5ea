//! Follows a client's call to its result, passing on progress and questions.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ClientResult, ContentBlock, InputRequest,
    InputRequiredResult, ProgressNotificationParam, ServerRequest,
};
use rmcp::service::{RequestContext, RoleServer};
use serde_json::json;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, interval_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::questions;
use crate::output::{first_line, last_lines};
use crate::protocol::{CallId, Event, Question};
use crate::runtime::Toolbox;
use crate::tools::CallResult;

const PROGRESS_PAUSE: Duration = Duration::from_secs(1);
/// How long a call waits for a client that has been sent a question in place of a result.
const LONGEST_ABSENCE: Duration = Duration::from_secs(3600);
/// A call that has run this long may be waiting on a question that went out with an earlier one.
const STUCK_TIME: Duration = Duration::from_secs(2);
const QUESTION_KEY: &str = "approval";

pub struct Calls {
    pub toolbox: Toolbox,
    /// The last line that each running call has printed.
    latest_lines: Mutex<HashMap<CallId, String>>,
    /// Those that no call has taken to the client yet. A job can ask between calls.
    questions: watch::Sender<VecDeque<Question>>,
    /// Those about no call that the client has been sent and has not answered, and when each was last sent. A client can
    /// drop a question without a word, and later commands would wait on it.
    unanswered: Mutex<Vec<(Instant, Question)>>,
    /// The calls whose client is away with a question, by the state that it will bring back.
    parked: Mutex<HashMap<String, (Running, Asked)>>,
    closing: CancellationToken,
}

/// Dropping it cancels the call.
struct Running {
    id: CallId,
    began: Instant,
    result: oneshot::Receiver<CallResult>,
    _cancel: DropGuard,
}

/// A question that the client has. Dropping it unanswered refuses.
struct Asked(Toolbox, u64);

impl Drop for Asked {
    fn drop(&mut self) {
        self.0.answer(self.1, crate::protocol::Answer::No { note: None });
    }
}

impl Calls {
    pub fn new(toolbox: Toolbox) -> Self {
        let (latest_lines, questions, unanswered, parked, closing) = Default::default();
        Self { toolbox, latest_lines, questions, unanswered, parked, closing }
    }

    pub fn route(&self, event: Event) {
        match event {
            Event::CallOutput { id, text, partial } => {
                let line = first_line(last_lines((text + &partial).trim_end(), 1, 800), 200);
                self.latest_lines.lock().extend(Some((id, line)).filter(|(_, line)| !line.is_empty()));
            }
            Event::CallEnd(end) => drop(self.latest_lines.lock().remove(&end.id)),
            Event::Question(question) => self.questions.send_modify(|waiting| waiting.push_back(question)),
            Event::QuestionClosed { id } => {
                self.unanswered.lock().retain(|(_, question)| question.id != id);
                self.questions.send_modify(|waiting| waiting.retain(|question| question.id != id))
            }
            _ => {}
        }
    }

    pub fn cancel_all(&self) {
        self.closing.cancel();
    }

    pub async fn serve(
        self: &Arc<Self>,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let running = match &request.request_state {
            None if Toolbox::offers(&request.name) => self.start(request, questions::can_ask(&context)),
            None => {
                return Err(ErrorData::invalid_params(
                    format!("there is no tool called {}", request.name),
                    None,
                ));
            }
            Some(state) => {
                let parked = self.parked.lock().remove(state);
                let (running, asked) =
                    parked.ok_or(ErrorData::invalid_params("that call is no longer waiting", None))?;
                self.toolbox
                    .answer(asked.1, questions::answer(&json!(request.input_responses)[QUESTION_KEY]));
                running
            }
        };
        let followed = context.ct.run_until_cancelled(self.follow(running, &context)).await;
        followed.flatten().ok_or(ErrorData::internal_error("cancelled", None))
    }

    fn start(&self, request: CallToolRequestParams, can_ask: bool) -> Running {
        let (toolbox, cancel) = (self.toolbox.clone(), self.closing.child_token());
        let (sender, result) = oneshot::channel();
        let id = toolbox.next_call_id();
        let running = Running { id, began: Instant::now(), result, _cancel: cancel.clone().drop_guard() };
        tokio::spawn(async move {
            let arguments = request.arguments.unwrap_or_default();
            let _ = sender.send(toolbox.call(id, &request.name, &arguments, can_ask, &cancel).await);
            toolbox.finish().await;
        });
        running
    }

    async fn follow(
        self: &Arc<Self>,
        mut running: Running,
        context: &RequestContext<RoleServer>,
    ) -> Option<CallToolResponse> {
        let token = context.meta.get_progress_token();
        let mut ticks = interval_at(Instant::now() + PROGRESS_PAUSE, PROGRESS_PAUSE);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let question = tokio::select! {
                biased;
                result = &mut running.result => return Some(self.response(result.ok()?)),
                question = self.next_question(running.id) => question,
                Some(question) = self.dropped_question(running.began) => question,
                _ = ticks.tick(), if token.is_some() => {
                    let mut progress = ProgressNotificationParam::new(token.clone()?, running.began.elapsed().as_secs_f64());
                    progress.message = self.latest_lines.lock().get(&running.id).cloned();
                    let _ = context.peer.notify_progress(progress).await;
                    continue;
                }
            };
            let (asked, request) = (Asked(self.toolbox.clone(), question.id), questions::request(&question));
            // In the versions without `initialize`, a server sends no requests. The client repeats its call instead.
            if context.protocol_version().is_some_and(|version| !version.has_initialize()) {
                self.unanswered.lock().extend(question.stands_alone.then(|| (Instant::now(), question)));
                let requests = [(QUESTION_KEY.to_owned(), InputRequest::Elicitation(request))].into();
                return Some(
                    InputRequiredResult::new(Some(requests), Some(self.park(running, asked))).into(),
                );
            }
            if let Ok(ClientResult::ElicitResult(result)) =
                context.peer.send_request(ServerRequest::ElicitRequest(request)).await
            {
                self.toolbox.answer(asked.1, questions::answer(&json!(result)));
            }
        }
    }

    /// Takes a question about the call `id`, or one that is about no call.
    async fn next_question(&self, id: CallId) -> Question {
        let mut changes = self.questions.subscribe();
        loop {
            let mut taken = None;
            self.questions.send_if_modified(|waiting| {
                let index = waiting.iter().position(|question| question.stands_alone || question.id == id);
                taken = index.and_then(|index| waiting.remove(index));
                false
            });
            match taken {
                Some(question) => return question,
                None => drop(changes.changed().await),
            }
        }
    }

    /// Takes a question that was already unanswered when a call began, once that call seems stuck.
    async fn dropped_question(&self, began: Instant) -> Option<Question> {
        tokio::time::sleep_until(began + STUCK_TIME).await;
        let mut unanswered = self.unanswered.lock();
        let index = unanswered.iter().position(|(sent, _)| *sent < began)?;
        Some(unanswered.remove(index).1)
    }

    fn park(self: &Arc<Self>, running: Running, asked: Asked) -> String {
        let state = format!("{:032x}", fastrand::u128(..));
        self.parked.lock().insert(state.clone(), (running, asked));
        let (calls, key) = (self.clone(), state.clone());
        tokio::spawn(async move {
            tokio::time::sleep(LONGEST_ABSENCE).await;
            calls.parked.lock().remove(&key);
        });
        state
    }

    fn response(&self, result: CallResult) -> CallToolResponse {
        let texts = [result.text()].into_iter().chain(self.toolbox.take_notices());
        let content = texts.map(ContentBlock::text).collect();
        if result.is_error { CallToolResult::error(content) } else { CallToolResult::success(content) }.into()
    }
}
