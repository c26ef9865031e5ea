//! A scripted model on loopback. Each request takes the next step.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};

use std::time::Instant;

use serde_json::{Value, json};

use super::{PATIENCE, job_id, wire};

pub enum Step {
    /// In the wire format that the request's path implies. `{job}` in arguments is the last job ID in the request.
    Reply { text: String, calls: Vec<(String, Value)> },
    /// A status line with headers, and a body that is sent `piece` bytes at a time.
    Raw { head: String, body: Vec<u8>, piece: usize },
    /// Chat Completions text, for as long as the test sends it.
    #[cfg(unix)]
    Live(std::sync::mpsc::Receiver<String>),
    /// A status line, and a body that goes on for as long as it is read.
    Endless(String),
    /// Sends the start of a stream, then nothing.
    Stall,
    /// Decided when the request has arrived.
    Then(Box<dyn FnOnce(&Request) -> Step + Send>),
}

pub fn say(text: &str) -> Step {
    Step::Reply { text: text.into(), calls: Vec::new() }
}

pub fn calls<const N: usize>(calls: [(&str, Value); N]) -> Step {
    Step::Reply {
        text: String::new(),
        calls: calls.map(|(name, arguments)| (name.to_owned(), arguments)).into(),
    }
}

pub fn call(name: &str, arguments: Value) -> Step {
    calls([(name, arguments)])
}

pub fn run(command: &str) -> Step {
    call("run_shell_command", json!({"command": command}))
}

pub fn background(command: &str) -> Step {
    run(command).with(json!({"is_background": true}))
}

/// Acts on the latest job.
pub fn task(action: &str, more: Value) -> Step {
    call("check_async_tasks", json!({"action": action, "task_id": "{job}"})).with(more)
}

pub fn raw(head: &str, body: impl Into<Vec<u8>>) -> Step {
    Step::Raw { head: head.into(), body: body.into(), piece: usize::MAX }
}

impl Step {
    pub fn then(decide: impl FnOnce(&Request) -> Step + Send + 'static) -> Self {
        Self::Then(Box::new(decide))
    }

    /// Adds arguments to a call.
    pub fn with(mut self, more: Value) -> Self {
        if let Self::Reply { calls, .. } = &mut self {
            calls[0].1.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        }
        self
    }
}

pub struct Request {
    /// The request line and the headers, in lower case.
    pub head: String,
    pub body: Value,
    pub arrived: Instant,
}

impl Request {
    pub fn text(&self) -> String {
        self.body.to_string()
    }

    /// The contents of the Chat Completions messages with this role.
    pub fn said_by(&self, role: &str) -> Vec<String> {
        let messages =
            self.body["messages"].as_array().into_iter().flatten().filter(|message| message["role"] == role);
        let text =
            |content: &Value| content.as_str().or(content[0]["text"].as_str()).unwrap_or_default().to_owned();
        messages.map(|message| text(&message["content"])).collect()
    }
}

/// Checks a request, given those that were accepted before it. An error is the status and the body to refuse it with.
pub type Rules = fn(&Request, &[Arc<Request>]) -> Result<(), (u16, Value)>;

#[derive(Default)]
struct Shared {
    steps: Mutex<VecDeque<Step>>,
    requests: Mutex<Vec<Arc<Request>>>,
    arrived: Condvar,
    list: Mutex<Value>,
    listings: Mutex<Vec<Arc<Request>>>,
    rules: Mutex<Option<Rules>>,
    refusals: Mutex<Vec<String>>,
}

pub struct Model {
    pub url: String,
    shared: Arc<Shared>,
    pub(super) port: Arc<OpenPort>,
}

/// Closes a model's port when nothing can use it any more, since every sandbox mirrors the ports that are open.
pub struct OpenPort(std::net::SocketAddr);

impl Drop for OpenPort {
    fn drop(&mut self) {
        // This wakes the thread that is accepting.
        let _ = TcpStream::connect(self.0);
    }
}

impl Model {
    /// After the last step it says "Done."
    pub fn start(steps: impl IntoIterator<Item = Step>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = Arc::new(OpenPort(listener.local_addr().unwrap()));
        let is_wanted = Arc::downgrade(&port);
        let model = Self { url: format!("http://{}/v1", port.0), shared: Arc::default(), port };
        model.add(steps);
        let shared = model.shared.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| is_wanted.strong_count() > 0) {
                let shared = shared.clone();
                std::thread::spawn(move || while serve(&stream, &shared).is_some() {});
            }
        });
        model
    }

    /// Sets the answer to any question about the server's models, which takes no step.
    pub fn listing(self, list: Value) -> Self {
        *self.shared.list.lock().unwrap() = list;
        self
    }

    /// A request that breaks `rules` is refused, and takes no step.
    pub fn strict(self, rules: Rules) -> Self {
        *self.shared.rules.lock().unwrap() = Some(rules);
        self
    }

    /// The errors with which requests were refused.
    pub fn refusals(&self) -> Vec<String> {
        self.shared.refusals.lock().unwrap().clone()
    }

    /// The requests for the list of models.
    pub fn listings(&self) -> Vec<Arc<Request>> {
        self.shared.listings.lock().unwrap().clone()
    }

    pub fn add(&self, steps: impl IntoIterator<Item = Step>) {
        self.shared.steps.lock().unwrap().extend(steps);
    }

    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.shared.requests.lock().unwrap().clone()
    }

    /// Waits for it to arrive.
    pub fn request(&self, index: usize) -> Arc<Request> {
        let waited = self.shared.arrived.wait_timeout_while(
            self.shared.requests.lock().unwrap(),
            PATIENCE,
            |requests| requests.len() <= index,
        );
        waited.unwrap().0.get(index).expect("the request never came").clone()
    }

    pub fn last(&self) -> Arc<Request> {
        self.shared.requests.lock().unwrap().last().expect("no request came").clone()
    }

    /// The tool results in the last request.
    pub fn results(&self) -> Vec<String> {
        self.last().said_by("tool")
    }
}

/// Answers one request. Returns `Some` if the connection stays open.
fn serve(mut stream: &TcpStream, shared: &Shared) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut head).ok()? > 2 {}
    let head = head.to_lowercase();
    let mut body =
        vec![
            0;
            head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap_or(0)
        ];
    reader.read_exact(&mut body).ok()?;
    let request = Request {
        arrived: Instant::now(),
        head: Some(head).filter(|head| !head.is_empty())?,
        body: serde_json::from_slice(&body).unwrap_or_default(),
    };
    let request = Arc::new(request);
    let json = |status: u16, body: &Value| {
        let body = body.to_string();
        format!(
            "HTTP/1.1 {status} -\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
    };
    if request.head.starts_with("get ") || request.head.starts_with("post /api/show") {
        shared.listings.lock().unwrap().push(request);
        return stream.write_all(json(200, &shared.list.lock().unwrap()).as_bytes()).ok();
    }
    let rules = *shared.rules.lock().unwrap();
    if let Some(Err((status, error))) = rules.map(|rules| rules(&request, &shared.requests.lock().unwrap())) {
        shared.refusals.lock().unwrap().push(error.to_string());
        return stream.write_all(json(status, &error).as_bytes()).ok();
    }
    let mut step = shared.steps.lock().unwrap().pop_front().unwrap_or_else(|| say("Done."));
    let number = {
        let mut requests = shared.requests.lock().unwrap();
        requests.push(request.clone());
        requests.len()
    };
    shared.arrived.notify_all();
    while let Step::Then(decide) = step {
        step = decide(&request);
    }
    let opening = |head: &str| {
        format!("HTTP/1.1 {head}\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n")
    };
    match step {
        Step::Reply { text, mut calls } => {
            for (_, arguments) in
                calls.iter_mut().filter(|(_, arguments)| arguments.to_string().contains("{job}"))
            {
                *arguments = arguments
                    .to_string()
                    .replace("{job}", job_id(&String::from_utf8_lossy(&body)).unwrap_or("none"))
                    .parse()
                    .unwrap();
            }
            let reply = wire::reply(&request.head, number, &text, &calls);
            let kind =
                if request.head.contains("/api/chat") { "application/x-ndjson" } else { "text/event-stream" };
            let head =
                format!("HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {}\r\n\r\n", reply.len());
            return stream.write_all((head + &reply).as_bytes()).ok();
        }
        Step::Raw { head, body, piece } => {
            stream.write_all(opening(&head).as_bytes()).ok()?;
            body.chunks(piece).try_for_each(|piece| stream.write_all(piece)).ok()?;
        }
        #[cfg(unix)]
        Step::Live(pieces) => {
            stream.write_all(opening("200 OK").as_bytes()).ok()?;
            pieces.iter().try_for_each(|text| stream.write_all(wire::chat_text(&text).as_bytes())).ok()?;
            stream.write_all(wire::reply("", number, "", &[]).as_bytes()).ok()?;
        }
        Step::Endless(head) => {
            stream.write_all(opening(&head).as_bytes()).ok()?;
            while stream.write_all(&[b'x'; 4096]).is_ok() {}
        }
        Step::Stall | Step::Then(_) => {
            stream.write_all((opening("200 OK") + &wire::chat_text("half an ans")).as_bytes()).ok()?;
            reader.read_exact(&mut [0]).ok()?;
        }
    }
    None
}
