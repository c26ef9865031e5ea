//! Taking and printing measurements.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::support::{Model, Scene, Step};

pub fn is_wanted(name: &str) -> bool {
    std::env::args().skip(1).find(|word| !word.starts_with('-')).is_none_or(|word| name.contains(&word))
}

pub fn millis<T>(work: impl FnOnce() -> T) -> f64 {
    let began = Instant::now();
    // Dropping it may wait for a process to end, which is not part of the work.
    let _result = work();
    began.elapsed().as_secs_f64() * 1000.0
}

pub fn percentile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

pub fn median(values: Vec<f64>) -> f64 {
    percentile(values, 0.5)
}

/// A figure from a file in /proc that gives it in KiB.
pub fn mib(pid: u32, file: &str, key: &str) -> f64 {
    let text = std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    text.lines()
        .find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse::<f64>().ok())
        .unwrap_or(0.0)
        / 1024.0
}

/// A model that notes the time from each reply to the next request.
pub struct Timed {
    pub model: Model,
    gaps: Arc<Mutex<(Option<Instant>, Vec<f64>)>>,
}

impl Timed {
    pub fn start(steps: impl IntoIterator<Item = Step>) -> Self {
        let gaps = Arc::new(Mutex::new((None::<Instant>, Vec::new())));
        let timed = steps.into_iter().chain([crate::support::say("Done.")]).map(|step| {
            let gaps = gaps.clone();
            Step::then(move |request| {
                let (replied, gaps) = &mut *gaps.lock().unwrap();
                gaps.extend(
                    replied
                        .replace(Instant::now())
                        .map(|replied| (request.arrived - replied).as_secs_f64() * 1000.0),
                );
                step
            })
        });
        Self { model: Model::start(timed), gaps }
    }

    /// In milliseconds, one for each step.
    pub fn gaps(&self) -> Vec<f64> {
        self.gaps.lock().unwrap().1.clone()
    }
}

/// The time that each step takes through `peri exec`.
pub fn gaps(steps: impl IntoIterator<Item = Step>, scene: Scene) -> Vec<f64> {
    let timed = Timed::start(steps);
    scene.with_model(&timed.model).exec();
    timed.gaps()
}

pub fn trusted(steps: impl IntoIterator<Item = Step>) -> Vec<f64> {
    gaps(steps, Scene::new().flags(&["--approve", "all"]))
}
