//! Follows one job for the front end: its log in a panel, or its terminal when the user is attached.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::jobs::Job;
use crate::protocol::{Event, Level, Size};
use crate::tools::Services;

const FRAME: Duration = Duration::from_millis(16);

pub struct Viewer {
    services: Arc<Services>,
    /// `None` until a front end with a terminal has said.
    size: Mutex<Option<Size>>,
    watched: Mutex<Option<AbortOnDropHandle<()>>>,
    attached: Mutex<Option<(Arc<Job>, AbortOnDropHandle<()>)>>,
}

impl Viewer {
    pub fn new(services: Arc<Services>) -> Self {
        Self { services, size: Mutex::default(), watched: Mutex::default(), attached: Mutex::default() }
    }

    pub fn size(&self) -> Result<Size, String> {
        self.size.lock().ok_or_else(|| "this needs a terminal, and peri is not running in one".into())
    }

    pub fn watch(&self, job: Option<Arc<Job>>) {
        let secrets = self.services.secrets.clone();
        let log = move |job: &Job| Event::JobLog { id: job.id.clone(), text: secrets.mask(job.tail()) };
        *self.watched.lock() = job.map(|job| self.follow(job, FRAME * 4, log));
    }

    pub fn is_watching(&self) -> bool {
        self.watched.lock().is_some()
    }

    pub fn attach(&self, job: Arc<Job>) -> Result<(), String> {
        if !job.is_running() || !job.has_terminal {
            return Err(format!(
                "{} has no terminal to attach to ({}). Start such a command with /tty.",
                job.id,
                job.state()
            ));
        }
        job.resize(self.size()?);
        self.services.events.send(Event::Attached { id: job.id.clone() });
        let (secrets, events) = (self.services.secrets.clone(), self.services.events.clone());
        let screen = move |job: &Job| {
            if let Some((drawing, application_cursor)) = job.streams()[0].drawing() {
                return Event::Screen { drawing: secrets.mask(drawing), application_cursor };
            }
            // It has ended, perhaps before anything could be read.
            let last = job.tail();
            if !last.trim().is_empty() {
                events.notice(Level::Info, secrets.mask(last.trim_end()));
            }
            Event::Detached
        };
        *self.attached.lock() = Some((job.clone(), self.follow(job, FRAME, screen)));
        Ok(())
    }

    pub fn detach(&self) {
        if self.attached.lock().take().is_some_and(|(_, following)| !following.is_finished()) {
            self.services.events.send(Event::Detached);
        }
    }

    pub fn type_keys(&self, bytes: Vec<u8>) {
        self.attached.lock().as_ref().map(|(job, _)| job.write(bytes));
    }

    pub fn resize(&self, size: Size) {
        *self.size.lock() = Some(size);
        self.attached.lock().iter().for_each(|(job, _)| job.resize(size));
    }

    pub fn close(&self) {
        self.watch(None);
        self.detach();
    }

    /// Sends `view` now and after each change, up to and including the job's end.
    fn follow(
        &self,
        job: Arc<Job>,
        pause: Duration,
        view: impl Fn(&Job) -> Event + Send + 'static,
    ) -> AbortOnDropHandle<()> {
        let (events, mut changes) = (self.services.events.clone(), job.changes());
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
