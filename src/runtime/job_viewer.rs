//! Follows one job for the front end: its log in a panel, or its terminal when the user is attached.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::files;
use crate::jobs::Job;
use crate::output::Cursor;
use crate::protocol::{Event, Events, Level, Size};

const FRAME: Duration = Duration::from_millis(16);

pub struct JobViewer {
    events: Events,
    /// `None` until a front end with a terminal has said.
    size: Mutex<Option<Size>>,
    watched: Mutex<Option<AbortOnDropHandle<()>>>,
    reading: Mutex<Option<AbortOnDropHandle<()>>>,
    attached: Mutex<Option<(Arc<Job>, AbortOnDropHandle<()>)>>,
}

impl JobViewer {
    pub fn new(events: Events) -> Self {
        Self {
            events,
            size: Mutex::default(),
            watched: Mutex::default(),
            reading: Mutex::default(),
            attached: Mutex::default(),
        }
    }

    pub fn size(&self) -> Result<Size, String> {
        self.size.lock().ok_or_else(|| "this needs a terminal, and peri is not running in one".into())
    }

    pub fn watch(&self, job: Option<Arc<Job>>) {
        let log = move |job: &Job| Event::JobLog { id: job.id.clone(), text: job.tail() };
        *self.watched.lock() = job.map(|job| self.follow(job, FRAME * 4, log));
    }

    /// Sends all that the job with this ID has printed, and then what it adds.
    pub fn read_log(&self, wanted: Option<(Option<Arc<Job>>, String)>) {
        *self.reading.lock() = wanted.and_then(|(job, id)| {
            let Some(job) = job else {
                self.events.send(Event::JobOutput {
                    id,
                    text: "This job is no longer kept.".into(),
                    partial: String::new(),
                });
                return None;
            };
            let mut cursors = None::<[Cursor; 2]>;
            let more = move |job: &Job| {
                let ending = (!job.is_running()).then(|| format!("\n[{}]", job.state()));
                let is_first = cursors.is_none();
                let mut text =
                    if is_first { format!("{id}: {}\n\n", job.label.command) } else { String::new() };
                let mut partial = String::new();
                for (stream, cursor) in job.streams().iter().zip(cursors.get_or_insert_default()) {
                    let held = stream.since(cursor);
                    // Memory has only the start and the end of a long log.
                    let log = stream.log_path().filter(|_| is_first && !stream.is_whole());
                    text += &log.and_then(files::read_log).unwrap_or(held);
                    partial += &stream.partial();
                }
                partial.extend(ending);
                Event::JobOutput { id: id.clone(), text, partial }
            };
            Some(self.follow(job, FRAME * 2, more))
        });
    }

    pub fn is_watching(&self) -> bool {
        self.watched.lock().is_some()
    }

    pub fn attach(&self, job: Arc<Job>) -> Result<(), String> {
        if !job.is_running() || !job.has_terminal() {
            return Err(format!(
                "{} has no terminal to attach to ({}). Start such a command with /tty.",
                job.id,
                job.state()
            ));
        }
        job.resize(self.size()?);
        self.events.send(Event::Attached { id: job.id.clone() });
        let events = self.events.clone();
        let screen = move |job: &Job| {
            if let Some((drawing, application_cursor)) = job.streams()[0].drawing() {
                return Event::Screen { drawing, application_cursor };
            }
            // It has ended, perhaps before anything could be read.
            let last = job.tail();
            if !last.trim().is_empty() {
                events.notice(Level::Info, last.trim_end());
            }
            Event::Detached
        };
        *self.attached.lock() = Some((job.clone(), self.follow(job, FRAME, screen)));
        Ok(())
    }

    pub fn detach(&self) {
        if self.attached.lock().take().is_some_and(|(_, following)| !following.is_finished()) {
            self.events.send(Event::Detached);
        }
    }

    pub fn type_keys(&self, bytes: Vec<u8>) {
        if let Some((job, _)) = &*self.attached.lock() {
            job.write(bytes);
        }
    }

    pub fn resize(&self, size: Size) {
        *self.size.lock() = Some(size);
        if let Some((job, _)) = &*self.attached.lock() {
            job.resize(size);
        }
    }

    pub fn close(&self) {
        self.watch(None);
        self.read_log(None);
        self.detach();
    }

    /// Sends `view` now and after each change, up to and including the job's end.
    fn follow(
        &self,
        job: Arc<Job>,
        pause: Duration,
        mut view: impl FnMut(&Job) -> Event + Send + 'static,
    ) -> AbortOnDropHandle<()> {
        let events = self.events.clone();
        let mut changes = job.changes();
        AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                changes.mark_unchanged();
                events.send(view(&job));
                if !job.is_running() {
                    return;
                }
                tokio::time::sleep(pause).await;
                while events.is_backed_up() {
                    tokio::time::sleep(pause).await;
                }
                let _ = changes.changed().await;
            }
        }))
    }
}
