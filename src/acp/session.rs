//! One conversation: the client's requests become ops, and events become notifications.

use std::collections::{HashMap, VecDeque};

use agent_client_protocol_schema::v1::{self as acp, SessionUpdate, StopReason};
use serde_json::json;
use tokio::sync::mpsc;

use super::rpc::{Client, Reply};
use super::updates::{self, Updates};
use crate::images::Attachment;
use crate::protocol::{Answer, Event, Input, Level, Op, Outcome, Query, QueryAnswer, Question};
use crate::runtime::{self, Handle, Ops, Options};

pub enum Request {
    Prompt(Prompt, Reply),
    Cancel,
    SetShell(String, Reply),
    Query(Query, Reply),
    Close,
}

#[derive(Default)]
pub struct Prompt {
    pub text: String,
    pub images: Vec<Attachment>,
}

/// What to do with a query's answer.
enum Then {
    Return(Reply),
    /// Answer a `session/prompt` that held a slash command.
    EndPrompt(Reply),
    ListShells(Reply),
    /// Answer `session/new` or `session/load`.
    Open(Reply),
    ReturnOptions(Reply),
    AnnounceOptions,
}

struct Session {
    id: String,
    client: Client,
    ops: Ops,
    updates: Updates,
    /// Each prompt has an outcome of its own, so the runtime is given one at a time.
    running: Option<Reply>,
    waiting: VecDeque<(Prompt, Reply)>,
    cancelled: bool,
    last_error: String,
    queries: HashMap<u64, Then>,
    queries_made: u64,
    /// The configuration options as the client has them. `None` until it has been told of the session.
    options: Option<Vec<acp::SessionConfigOption>>,
    /// What arose before then, which the client could not have placed.
    early: Vec<SessionUpdate>,
    is_loading: bool,
}

pub async fn run(
    options: Options,
    client: Client,
    reply: Reply,
    opened: mpsc::UnboundedSender<(String, mpsc::UnboundedSender<Request>)>,
) {
    let is_loading = !matches!(options.resume, runtime::Resume::No);
    let Handle { ops, mut events } = match runtime::start(options).await {
        Ok(handle) => handle,
        Err(error) => return reply.send(Err::<(), _>(error.to_string())),
    };
    let Some(Event::Conversation { id }) = events.next().await else { return };
    let (sender, mut requests) = mpsc::unbounded_channel();
    let _ = opened.send((id.clone(), sender));
    let mut session = Session {
        id,
        client: client.clone(),
        ops,
        updates: Updates::default(),
        running: None,
        waiting: VecDeque::new(),
        cancelled: false,
        last_error: String::new(),
        queries: HashMap::new(),
        queries_made: 0,
        options: None,
        early: Vec::new(),
        is_loading,
    };
    session.list_shells(Then::Open(reply));
    let mut closing = false;
    loop {
        let next_event = async {
            if !closing {
                client.ready().await;
            }
            events.next().await
        };
        tokio::select! {
            biased;
            event = next_event => match event {
                Some(Event::Exited { .. }) | None => break,
                Some(event) => session.event(event),
            },
            request = requests.recv(), if !closing => {
                let request = request.unwrap_or(Request::Close);
                closing = matches!(request, Request::Close);
                session.request(request);
            }
        }
    }
    session.cancel_waiting();
    session.end_prompt(Outcome::Interrupted);
}

impl Session {
    fn ask(&mut self, query: Query, then: Then) {
        self.queries_made += 1;
        self.queries.insert(self.queries_made, then);
        self.ops.send(Op::Query { id: self.queries_made, query });
    }

    fn list_shells(&mut self, then: Then) {
        self.ask(Query::Shells { with_distributions: false }, then);
    }

    fn request(&mut self, request: Request) {
        match request {
            Request::Prompt(Prompt { text, .. }, reply)
                if self.running.is_some() && text.starts_with('/') && runtime::acts_at_once(&text) =>
            {
                self.ask(Query::RunAtOnce(text), Then::EndPrompt(reply));
            }
            Request::Prompt(prompt, reply) => {
                self.waiting.push_back((prompt, reply));
                self.start_prompt();
            }
            Request::Cancel => {
                self.cancelled = self.running.is_some();
                self.cancel_waiting();
                self.ops.send(Op::Interrupt);
            }
            Request::SetShell(which, reply) => self.ask(Query::SelectShell(which), Then::ListShells(reply)),
            Request::Query(query, reply) => self.ask(query, Then::Return(reply)),
            Request::Close => self.ops.send(Op::Shutdown),
        }
    }

    fn update(&mut self, update: SessionUpdate) {
        match self.options.is_some() || self.is_loading {
            true => {
                self.client.notify("session/update", acp::SessionNotification::new(self.id.clone(), update))
            }
            false => self.early.push(update),
        }
    }

    fn event(&mut self, event: Event) {
        match event {
            // The client has the user's words, unless they are from the past.
            Event::User { .. } if !self.is_loading => {}
            Event::Notice { level: Level::Error, text } if self.running.is_some() => self.last_error = text,
            Event::Idle { outcome, .. } => {
                self.end_prompt(outcome);
                self.list_shells(Then::AnnounceOptions);
                self.start_prompt();
            }
            Event::Answered { id, result } => {
                if let Some(then) = self.queries.remove(&id) {
                    self.answered(then, result);
                }
            }
            Event::Question(question) => self.request_permission(question),
            event => {
                if let Some(update) = self.updates.of(event) {
                    self.update(update);
                }
            }
        }
    }

    fn start_prompt(&mut self) {
        if let Some((Prompt { text, images }, reply)) = self.waiting.pop_front_if(|_| self.running.is_none())
        {
            self.running = Some(reply);
            // An editor has a terminal of its own, so a `!` is only text.
            let input = match Input::parse(&text) {
                slash @ Input::Slash(_) => slash,
                Input::Message(_) | Input::Shell(_) => {
                    images.into_iter().for_each(|image| self.ops.send(Op::Attach(image)));
                    Input::Message(text)
                }
            };
            self.ops.send(Op::Submit(input));
        }
    }

    fn cancel_waiting(&mut self) {
        self.waiting
            .drain(..)
            .for_each(|(_, reply)| reply.send(Ok(acp::PromptResponse::new(StopReason::Cancelled))));
    }

    fn end_prompt(&mut self, outcome: Outcome) {
        let result = match if std::mem::take(&mut self.cancelled) { Outcome::Interrupted } else { outcome } {
            Outcome::Done => Ok(StopReason::EndTurn),
            Outcome::Interrupted => Ok(StopReason::Cancelled),
            Outcome::Refused => {
                let text = std::mem::take(&mut self.last_error);
                if let Some(update) = self.updates.of(Event::Notice { level: Level::Error, text }) {
                    self.update(update);
                }
                Ok(StopReason::Refusal)
            }
            Outcome::Failed => Err(std::mem::take(&mut self.last_error)),
        };
        if let Some(reply) = self.running.take() {
            reply.send(result.map(acp::PromptResponse::new));
        }
    }

    fn answered(&mut self, then: Then, result: Result<QueryAnswer, String>) {
        let options = match &result {
            Ok(QueryAnswer::Shells(shells)) => vec![updates::shell_option(shells)],
            // On a remote host there is no list, and so no option.
            _ => Vec::new(),
        };
        match then {
            Then::Return(reply) => {
                let shells_may_have_changed = matches!(
                    result,
                    Ok(QueryAnswer::Shells(_)
                        | QueryAnswer::Selected { .. }
                        | QueryAnswer::Distribution { .. })
                );
                reply.send(result);
                if shells_may_have_changed {
                    self.list_shells(Then::AnnounceOptions);
                }
            }
            Then::EndPrompt(reply) => {
                reply.send(result.map(|_| acp::PromptResponse::new(StopReason::EndTurn)))
            }
            Then::ListShells(reply) if result.is_err() => reply.send(result),
            Then::ListShells(reply) => self.list_shells(Then::ReturnOptions(reply)),
            Then::ReturnOptions(reply) => {
                reply.send(Ok(acp::SetSessionConfigOptionResponse::new(self.options.insert(options).clone())))
            }
            Then::AnnounceOptions if self.options.as_ref() == Some(&options) => {}
            Then::AnnounceOptions => {
                self.options = Some(options.clone());
                self.update(SessionUpdate::ConfigOptionUpdate(acp::ConfigOptionUpdate::new(options)));
            }
            Then::Open(reply) => {
                let id = self.id.clone();
                match std::mem::take(&mut self.is_loading) {
                    true => reply.send(Ok(acp::LoadSessionResponse::new().config_options(options.clone()))),
                    false => reply.send(Ok(acp::NewSessionResponse::new(id).config_options(options.clone()))),
                }
                self.options = Some(options);
                std::mem::take(&mut self.early)
                    .into_iter()
                    .chain([self.updates.commands()])
                    .for_each(|update| self.update(update));
            }
        }
    }

    fn request_permission(&mut self, question: Question) {
        let (announcement, request) = self.updates.permission(&self.id, &question);
        self.update(announcement);
        let answered = self.client.request("session/request_permission", request);
        let ops = self.ops.clone();
        tokio::spawn(async move {
            let outcome = answered.await.unwrap_or_default()["outcome"].take();
            let answer =
                match outcome["optionId"].as_str().filter(|_| outcome["outcome"] == json!("selected")) {
                    Some(updates::ONCE) => Answer::Once,
                    Some(updates::FOR_RUN) => Answer::ForRun,
                    Some(updates::ALWAYS) => Answer::Always,
                    _ => Answer::No { note: None },
                };
            ops.send(Op::Answer { question: question.id, answer });
        });
    }
}
