//! Answers the queries of programs, with the same operations that the slash commands use.

use std::sync::Arc;

use super::State;
use super::commands::{self, Failure};
use crate::jobs::{Job, Worker};
use crate::model::Provider;
use crate::process::Exit;
use crate::protocol::{Choices, Event, JobInfo, Query, QueryAnswer, ShellInfo, Shells};

pub async fn answer(state: Arc<State>, id: u64, query: Query) {
    let result = result(&state, query).await.map_err(|error| error.to_string());
    state.events.send(Event::Answered { id, result });
}

async fn result(state: &Arc<State>, query: Query) -> Result<QueryAnswer, Failure> {
    let chooser = || state.tools.backend().shell_chooser();
    Ok(match query {
        Query::Shells => {
            let mut shells = shells(state).await?;
            if let Some(wsl) = &chooser()?.wsl {
                match wsl.list().await {
                    Ok(names) => shells.distributions = names,
                    Err(error) => shells.diagnostic = Some(error.to_string()),
                }
            }
            QueryAnswer::Shells(Box::new(shells))
        }
        Query::Choices => {
            let (shells, models) = (shells(state).await.ok(), commands::usable_models(state));
            let settings = state.settings.get();
            QueryAnswer::Choices(Box::new(Choices {
                shells,
                model: settings.model.clone(),
                models,
                mode: settings.approve,
            }))
        }
        Query::SelectModel(model) => {
            Provider::parse(&model)?;
            commands::select_model(state, &model).await?;
            QueryAnswer::Done
        }
        Query::SetMode(mode) => commands::set_mode(state, &mode).map(|()| QueryAnswer::Done)?,
        Query::SelectShell(which) => QueryAnswer::Selected { shell: chooser()?.select(&which).await?.into() },
        Query::OpenDistribution(name) => {
            let shells = chooser()?.open_distribution(&name).await?.shells;
            QueryAnswer::Distribution { shells: shells.into_iter().map(ShellInfo::from).collect() }
        }
        Query::Jobs => {
            let jobs = state.tools.jobs();
            jobs.recheck().await;
            QueryAnswer::Jobs { jobs: jobs.background().iter().map(|job| describe(job)).collect() }
        }
        Query::EndJob(id) => QueryAnswer::Ended { job: describe(&*commands::end_job(state, &id).await?) },
        Query::RunAtOnce(line) => {
            commands::run_at_once(state, &line).await?;
            QueryAnswer::Done
        }
    })
}

/// The shells, without the distributions.
async fn shells(state: &Arc<State>) -> Result<Shells, Failure> {
    let list = commands::discover(state).await?;
    Ok(Shells {
        automatic: list.automatic.map(ShellInfo::from),
        selected: list.selected.map(ShellInfo::from),
        shells: list.shells.into_iter().map(ShellInfo::from).collect(),
        diagnostic: None,
        distributions: Vec::new(),
    })
}

fn describe(job: &Job) -> JobInfo {
    JobInfo {
        id: job.id.clone(),
        state: job.state(),
        running: job.is_running(),
        command: job.label.command.clone(),
        shell: job.label.shell.clone(),
        pid: match job.worker {
            Worker::Command { pid, .. } => Some(pid),
            Worker::ChildAgent => None,
        },
        exit_code: job.exit().and_then(Exit::code),
        millis: job.age().as_millis() as u64,
    }
}
