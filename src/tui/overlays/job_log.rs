//! Fills the pager with a job's whole log, as that grows.

use super::pager::{Pager, add};
use crate::tui::transcript::Transcript;
use crate::tui::transcript::entry::Body;

pub struct JobLog {
    pub id: String,
    /// How many of the view's entries can no longer change.
    settled: usize,
}

impl Pager {
    /// `entry` is where the arrows go on from.
    pub fn of_job(transcript: &Transcript, id: String, entry: usize) -> Self {
        Self { entry, view: transcript.blank(), hides_question: false, job: Some(JobLog { id, settled: 0 }) }
    }

    pub fn add_output(&mut self, id: &str, text: &str, partial: &str) {
        if let Some(job) = self.job.as_mut().filter(|job| job.id == id) {
            self.view.entries.truncate(job.settled);
            add(&mut self.view, text, Body::Log);
            job.settled = self.view.entries.len();
            add(&mut self.view, partial, Body::Log);
        }
    }
}
