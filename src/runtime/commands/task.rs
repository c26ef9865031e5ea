//! `/task` and `/tty`.

use std::sync::Arc;

use super::{Done, Failure, Name, split, usage};
use crate::jobs::{self, Job, Origin};
use crate::output::first_line;
use crate::protocol::{Event, Level, Menu, MenuItem, Topic, elapsed};
use crate::runtime::State;

pub async fn run(state: &State, arguments: &str) -> Done {
    let jobs = state.tools.jobs();
    jobs.recheck().await;
    let (verb, id) = split(arguments);
    match (verb.as_str(), id) {
        ("", _) => state.events.send(Event::Menu(jobs_menu(state))),
        ("list", "") if jobs.background().is_empty() => state.say(Level::Info, "There are no jobs."),
        ("list", "") => state.say(Level::Info, jobs::lines(&jobs.background())),
        ("end", id) => drop(end_job(state, id).await?),
        ("keep", id) => {
            let job = jobs.find_or_only(id)?;
            jobs.keep(&job).await?;
            state.say(
                Level::Info,
                format!("{} will outlive peri: {}", job.id, job.describe_kept().unwrap_or_default()),
            );
        }
        ("restart", id) => {
            let old = jobs.find_or_only(id)?;
            let new = state.tools.restart(&old, state.viewer.size().ok()).await?;
            state.say(Level::Info, format!("{} has been started again as {}.", old.id, new.id));
            state.events.send(Event::JobRestarted { old: old.id.clone(), new: new.id.clone() });
        }
        ("attach", id) => state.viewer.attach(jobs.find_or_only(id)?)?,
        _ => return usage(Name::Task),
    }
    Ok(())
}

pub async fn end_job(state: &State, id: &str) -> Result<Arc<Job>, Failure> {
    let job = state.tools.jobs().find_or_only(id)?;
    if !state.tools.jobs().cancel(&job, Origin::User).await {
        return Err(format!("{} has already ended: {}", job.id, job.state()).into());
    }
    Ok(job)
}

pub async fn start_terminal(state: &State, command: &str) -> Done {
    if command.is_empty() {
        return usage(Name::Tty);
    }
    let job = state.tools.start_terminal(command, state.viewer.size()?).await?;
    Ok(state.viewer.attach(job)?)
}

pub fn jobs_menu(state: &State) -> Menu {
    let item = |job: &Arc<Job>| MenuItem {
        id: job.id.clone(),
        columns: vec![job.id.clone(), job.state(), elapsed(job.age()), first_line(&job.label.command, 200)],
        current: false,
        choose: (job.has_terminal() && job.is_running()).then(|| format!("/task attach {}", job.id)),
        remove: job.is_running().then(|| format!("/task end {}", job.id)),
    };
    let mut listed = state.tools.jobs().background();
    listed.reverse();
    listed.sort_by_key(|job| !job.is_running());
    let hint = if listed.is_empty() {
        "There are no jobs."
    } else {
        "/task end ID stops one; /task attach ID opens its terminal."
    };
    Menu::new(Topic::Jobs, "Jobs", hint, listed.iter().map(item).collect())
}

pub fn choices(state: &State) -> Vec<(String, String)> {
    let mut choices = vec![("list".to_owned(), "List the jobs".to_owned())];
    for job in state.tools.jobs().running() {
        let verbs =
            ["end", "restart"].into_iter().chain([if job.has_terminal() { "attach" } else { "keep" }]);
        choices.extend(verbs.map(|verb| (format!("{verb} {}", job.id), first_line(&job.label.command, 80))));
    }
    choices
}
