//! Decides which connections may leave the sandbox, asking the user while the command waits.

mod destination;
mod proxy;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use destination::Destination;

use super::Occupants;
use crate::protocol::{Action, Answer, ApprovalMode, Asker, Events, Level};
use crate::settings::{Scope, SettingsStore};

const BUFFER: usize = 256 << 10;
/// A command can try any number of hosts, and the model needs only a few to see what is wrong.
const MOST_NOTES: usize = 8;

pub struct Network {
    settings: Arc<SettingsStore>,
    asker: Arc<Asker>,
    events: Events,
    occupants: Arc<Occupants>,
    /// The answers that hold for one command, since one download is many connections. A connection is taken to be that of
    /// the command that started last.
    answers: Mutex<Vec<ForCommand>>,
    /// One question at a time, as its answer often settles the connections that wait behind it.
    asking: tokio::sync::Mutex<()>,
    /// What the model has yet to be told. Most programs hide a proxy's reasons.
    notes: Mutex<Vec<String>>,
}

struct ForCommand {
    patterns: Vec<String>,
    is_allowed: bool,
    ended: CancellationToken,
}

impl Network {
    pub(super) fn new(
        settings: Arc<SettingsStore>,
        asker: Arc<Asker>,
        events: Events,
        occupants: Arc<Occupants>,
    ) -> Self {
        Self {
            settings,
            asker,
            events,
            occupants,
            answers: Mutex::default(),
            asking: Default::default(),
            notes: Mutex::default(),
        }
    }

    pub fn serve_proxy(self: Arc<Self>, listener: TcpListener) -> AbortOnDropHandle<()> {
        let upstream = Arc::new(Matcher::from_env());
        accept_each(listener, move |client| proxy::serve(client, self.clone(), upstream.clone()))
    }

    /// Whether `client` may be connected to `destination`. What it sends while the user is asked is added to `early`.
    pub async fn admit(
        &self,
        destination: &Destination,
        client: &mut TcpStream,
        early: &mut Vec<u8>,
    ) -> bool {
        let ended = self.occupants.newest_ended();
        let given_up = async {
            while early.len() < BUFFER && matches!(client.read_buf(early).await, Ok(1..)) {}
            // A client that has sent its request may have closed only its half of the connection.
            if !early.is_empty() {
                ended.cancelled().await;
            }
        };
        tokio::select! {
            biased;
            is_allowed = self.decide(destination, ended.clone()) => is_allowed,
            () = given_up => {
                self.note(format!("A connection to {destination} was given up while the user was being asked about it."));
                false
            }
        }
    }

    fn known_answer(&self, destination: &Destination, ended: &CancellationToken) -> Option<bool> {
        let settings = self.settings.get();
        let mut patterns = settings.sandbox_hosts.iter().chain(&settings.granted.hosts);
        if settings.approve == ApprovalMode::All || patterns.any(|pattern| destination.matches(pattern)) {
            return Some(true);
        }
        let mut answers = self.answers.lock();
        answers.retain(|answer| !answer.ended.is_cancelled());
        let answer = answers
            .iter()
            .filter(|answer| answer.ended == *ended)
            .find(|answer| answer.patterns.iter().any(|pattern| destination.matches(pattern)));
        answer.map(|answer| answer.is_allowed)
    }

    async fn decide(&self, destination: &Destination, ended: CancellationToken) -> bool {
        if let Some(is_allowed) = self.known_answer(destination, &ended) {
            return is_allowed;
        }
        let _turn = self.asking.lock().await;
        if let Some(is_allowed) = self.known_answer(destination, &ended) {
            return is_allowed;
        }
        let patterns = destination.grant();
        let answer = self.ask(destination, &patterns).await;
        let is_allowed = matches!(answer, Some(Answer::Once | Answer::ForRun | Answer::Always));
        match answer {
            Some(Answer::No { note }) => {
                let note =
                    note.map_or("Do not try it another way.".into(), |note| format!("They said: {note}"));
                self.note(format!("The user refused a connection to {destination}. {note}"));
            }
            Some(answer) => {
                let granted = Scope::of(&answer).map(|scope| {
                    self.settings.grant(scope, |granted| granted.hosts.extend(patterns.clone()))
                });
                if let Some(Err(error)) = granted {
                    self.events.notice(Level::Warning, error);
                }
            }
            None => {
                let flags: Vec<_> =
                    patterns.iter().map(|pattern| format!("--set sandbox-hosts='{pattern}'")).collect();
                let note = format!(
                    "A connection to {destination} was refused, since nobody can be asked. The user can allow it with {}.",
                    flags.join(" ")
                );
                self.asker.count_refusal();
                self.events.notice(Level::Warning, &note);
                self.note(note);
            }
        }
        self.answers.lock().push(ForCommand { patterns, is_allowed, ended });
        is_allowed
    }

    /// Returns `None` if nobody can be asked.
    async fn ask(&self, destination: &Destination, patterns: &[String]) -> Option<Answer> {
        let hosts = patterns.join(" and ");
        let reason = if destination.is_local() {
            "a command in the sandbox is waiting to reach this port, where a program of yours is listening"
        } else {
            "a command in the sandbox is waiting to reach this host, and could send it the project's files"
        };
        let mut question =
            self.asker.question(Action::Tool { name: "connection".into(), detail: hosts.clone() }, reason);
        question.for_run = Some(format!("Allow {hosts} until peri exits"));
        question.always = Some(format!("Always allow {hosts} in this project"));
        if self.asker.is_attended() { self.asker.ask(question, &self.events).await } else { None }
    }

    pub(super) fn note(&self, note: String) {
        let mut notes = self.notes.lock();
        if notes.len() < MOST_NOTES && !notes.contains(&note) {
            notes.push(note);
        }
    }

    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut self.notes.lock())
    }
}

/// Serves each connection in a task of its own, until the returned handle is dropped. Open connections go on after that.
pub fn accept_each<F>(
    listener: TcpListener,
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> AbortOnDropHandle<()>
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            match listener.accept().await {
                Ok((client, _)) => drop(tokio::spawn(serve(client))),
                // Too many files are open, which passes.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }))
}

/// Sends `first` to `server`, and then copies both ways until both have finished.
pub async fn relay(mut client: TcpStream, mut server: TcpStream, first: &[u8]) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    server.write_all(first).await?;
    tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, BUFFER / 4, BUFFER).await.map(drop)
}
