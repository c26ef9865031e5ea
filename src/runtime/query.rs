//! Answers the queries of programs, with the same operations that the slash commands use.

use std::sync::Arc;

use serde_json::{Value, json};

use super::State;
use super::commands::{self, Failure};
use crate::jobs::Job;
use crate::process::Exit;
use crate::protocol::{Event, Query};

pub async fn answer(state: Arc<State>, id: u64, query: Query) {
    let result = result(&state, query).await.map_err(|error| error.to_string());
    state.events().send(Event::Answered { id, result });
}

async fn result(state: &Arc<State>, query: Query) -> Result<Value, Failure> {
    let (backend, jobs) = (&state.tools.backend, &state.tools.jobs);
    Ok(match query {
        Query::Shells { with_distributions } => {
            let mut list = json!(commands::discover(state).await?);
            let listed = match backend.local()?.wsl.as_ref().filter(|_| with_distributions) {
                Some(wsl) => wsl.list().await,
                None => Ok(Vec::new()),
            };
            list["diagnostic"] = json!(listed.as_ref().err().map(ToString::to_string));
            list["distributions"] = json!(listed.unwrap_or_default());
            list
        }
        Query::SelectShell(which) => json!({"shell": backend.local()?.select(&which).await?}),
        Query::OpenDistribution(name) => {
            json!({"shells": backend.local()?.open_distribution(&name).await?.shells})
        }
        Query::Jobs => {
            jobs.look_again().await;
            json!({"jobs": jobs.listed().iter().map(|job| describe(job)).collect::<Vec<_>>()})
        }
        Query::EndJob(id) => json!({"job": describe(&*commands::end_job(state, &id).await?)}),
    })
}

fn describe(job: &Job) -> Value {
    json!({
        "id": job.id,
        "state": job.state(),
        "running": job.is_running(),
        "command": job.label.command,
        "shell": job.label.shell,
        "pid": job.pid,
        "exitCode": job.exit().and_then(Exit::code),
        "millis": job.age().as_millis() as u64,
    })
}
