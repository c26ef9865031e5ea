//! One conversation: the client's requests become ops, and events become notifications.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use agent_client_protocol_schema::v1::{self as acp, Error, SessionUpdate, StopReason};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::options;
use super::prompt::Prompt;
use super::rpc::{Client, Reply};
use super::updates::{self, Updates};
use crate::protocol::{Answer, Choices, Event, Input, Level, Op, Outcome, Query, QueryAnswer, Question};
use crate::runtime::{self, Handle, Ops, Options};

/// A client can drop what arrives before it has stored the new session, and then refuses slash commands. Nothing says
/// when it is ready, so the list is sent again after each of these.
const REPEAT_COMMANDS_AFTER: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(2)];

pub enum Request {
    Prompt(Prompt, Reply),
    Cancel,
    SetOption(Query, Reply),
    SetMode(String, Reply),
    Query(Query, Reply),
    Close,
}

/// What to do with a query's answer.
enum Then {
    Return(Reply),
    /// Answer a `session/prompt` that held a slash command.
    EndPrompt(Reply),
    ListOptions(Reply),
    ConfirmMode(Reply),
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
    /// The options as the client has them. `None` until it has been told of the session.
    choices: Option<Box<Choices>>,
    /// What arose before then, which the client could not have placed.
    early: Vec<SessionUpdate>,
    /// What has happened since the last prompt. Clients listen, and answer questions, only during one.
    held: Vec<Event>,
    repeat_commands_at: VecDeque<Instant>,
    is_loading: bool,
}

pub async fn run(
    options: Options,
    client: Client,
    reply: Reply,
    opened: mpsc::UnboundedSender<(String, mpsc::UnboundedSender<Request>)>,
) {
    let is_loading = !matches!(options.resume, runtime::Resume::No);
    let folder = options.folder.clone();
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
        updates: Updates::new(folder),
        running: None,
        waiting: VecDeque::new(),
        cancelled: false,
        last_error: String::new(),
        queries: HashMap::new(),
        queries_made: 0,
        choices: None,
        held: Vec::new(),
        repeat_commands_at: VecDeque::new(),
        early: Vec::new(),
        is_loading,
    };
    session.ask(Query::Choices, Then::Open(reply));
    let mut closing = false;
    loop {
        let next_event = async {
            if !closing {
                client.ready().await;
            }
            events.next().await
        };
        let repeat_at = session.repeat_commands_at.front().copied();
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
            () = sleep_until(repeat_at.unwrap_or_else(Instant::now)), if repeat_at.is_some() => {
                session.repeat_commands_at.pop_front();
                session.update(session.updates.commands());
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
            Request::SetOption(setter, reply) => self.ask(setter, Then::ListOptions(reply)),
            Request::SetMode(mode, reply) => self.ask(Query::SetMode(mode), Then::ConfirmMode(reply)),
            Request::Query(query, reply) => self.ask(query, Then::Return(reply)),
            Request::Close => self.ops.send(Op::Shutdown),
        }
    }

    fn update(&mut self, update: SessionUpdate) {
        match self.choices.is_some() || self.is_loading {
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
                self.ask(Query::Choices, Then::AnnounceOptions);
                self.start_prompt();
            }
            Event::Answered { id, result } => {
                if let Some(then) = self.queries.remove(&id) {
                    self.answered(then, result);
                }
            }
            Event::Prompts { prompts } => {
                self.updates.prompts = prompts;
                if self.choices.is_some() {
                    self.update(self.updates.commands());
                }
            }
            Event::QuestionClosed { id } => {
                self.held.retain(|held| !matches!(held, Event::Question(question) if question.id == id));
                self.show(event);
            }
            Event::Notice { .. } | Event::CallStart(_) | Event::CallEnd(_) | Event::Question(_)
                if self.is_idle() =>
            {
                self.held.push(event)
            }
            // The call's end has its output.
            Event::CallOutput { .. } if self.is_idle() => {}
            Event::Question(question) => self.request_permission(question),
            event => self.show(event),
        }
    }

    fn is_idle(&self) -> bool {
        let has_slash_command = self.queries.values().any(|then| matches!(then, Then::EndPrompt(_)));
        self.running.is_none() && !self.is_loading && !has_slash_command
    }

    fn show(&mut self, event: Event) {
        if let Some(update) = self.updates.of(event) {
            self.update(update);
        }
    }

    fn start_prompt(&mut self) {
        if let Some((Prompt { text, images }, reply)) = self.waiting.pop_front_if(|_| self.running.is_none())
        {
            self.running = Some(reply);
            std::mem::take(&mut self.held).into_iter().for_each(|event| self.event(event));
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
                self.show(Event::Notice { level: Level::Error, text });
                Ok(StopReason::Refusal)
            }
            Outcome::Failed => Err(Error::internal_error().code),
            Outcome::NeedsSignIn => Err(Error::auth_required().code),
        };
        match (self.running.take(), result) {
            (Some(reply), Ok(reason)) => reply.send(Ok(acp::PromptResponse::new(reason))),
            (Some(reply), Err(code)) => {
                reply.fail(Error::new(code.into(), std::mem::take(&mut self.last_error)))
            }
            (None, _) => {}
        }
    }

    fn answered(&mut self, then: Then, result: Result<QueryAnswer, String>) {
        match (then, result) {
            (Then::Open(reply), Ok(QueryAnswer::Choices(choices))) => self.open(reply, choices),
            (Then::ReturnOptions(reply), Ok(QueryAnswer::Choices(choices))) => {
                reply.send(Ok(acp::SetSessionConfigOptionResponse::new(options::list(&choices))));
                self.remember(choices);
            }
            (Then::AnnounceOptions, Ok(QueryAnswer::Choices(choices)))
                if self.choices.as_ref() != Some(&choices) =>
            {
                self.update(SessionUpdate::ConfigOptionUpdate(acp::ConfigOptionUpdate::new(options::list(
                    &choices,
                ))));
                self.remember(choices);
            }
            (Then::AnnounceOptions, _) => {}
            (Then::ListOptions(reply), Ok(_)) => self.ask(Query::Choices, Then::ReturnOptions(reply)),
            (Then::EndPrompt(reply), Ok(_)) => reply.send(Ok(acp::PromptResponse::new(StopReason::EndTurn))),
            (Then::ConfirmMode(reply), result) => {
                reply.send(result.map(|_| acp::SetSessionModeResponse::new()));
                self.ask(Query::Choices, Then::AnnounceOptions);
            }
            (
                Then::Return(reply)
                | Then::Open(reply)
                | Then::ReturnOptions(reply)
                | Then::ListOptions(reply)
                | Then::EndPrompt(reply),
                result,
            ) => {
                if matches!(
                    result,
                    Ok(QueryAnswer::Shells(_)
                        | QueryAnswer::Selected { .. }
                        | QueryAnswer::Distribution { .. })
                ) {
                    self.ask(Query::Choices, Then::AnnounceOptions);
                }
                reply.send(result);
            }
        }
    }

    fn open(&mut self, reply: Reply, choices: Box<Choices>) {
        let (options, modes) = (options::list(&choices), options::modes(choices.mode));
        match std::mem::take(&mut self.is_loading) {
            true => reply.send(Ok(acp::LoadSessionResponse::new().config_options(options).modes(modes))),
            false => reply
                .send(Ok(acp::NewSessionResponse::new(self.id.clone()).config_options(options).modes(modes))),
        }
        self.choices = Some(choices);
        std::mem::take(&mut self.early)
            .into_iter()
            .chain([self.updates.commands()])
            .for_each(|update| self.update(update));
        self.repeat_commands_at = REPEAT_COMMANDS_AFTER.map(|pause| Instant::now() + pause).into();
    }

    /// Notes the options that the client now has. It keeps the mode apart from those.
    fn remember(&mut self, choices: Box<Choices>) {
        let mode = choices.mode;
        if self.choices.replace(choices).is_some_and(|old| old.mode != mode) {
            self.update(SessionUpdate::CurrentModeUpdate(acp::CurrentModeUpdate::new(mode.name())));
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
