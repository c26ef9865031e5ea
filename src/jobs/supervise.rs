//! The one lifecycle of every command: run, perhaps linger, perhaps be stopped, end.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::job::RecheckRequests;
use super::pump::{Filter, Pump, Report, Reports, Source};
use super::{Cause, Job, Jobs};
use crate::process::{Daemon, Exit, GRACE, Invocation, Io, Process, Relay, Tree};

/// A daemon often detaches just after its shell exits, so leftover processes are checked after each of these pauses
/// before they become a job.
const SETTLE_MILLIS: [u64; 7] = [2, 4, 8, 16, 32, 64, 128];

/// Reads the output of `process` into `job`, and ends the job when no process of it is left.
pub async fn supervise(
    jobs: Arc<Jobs>,
    job: Arc<Job>,
    process: Process,
    invocation: Invocation,
    mut rechecks: RecheckRequests,
) {
    let Process { mut tree, output, errors, .. } = process;
    let (reporter, mut reports) = watch::channel(Reports::default());
    let filter = match invocation.relay.as_ref().and_then(Relay::marker) {
        Some(marker) => Filter::Reports { marker, held: Vec::new(), has_started: false, reporter },
        None => Filter::None,
    };
    let sources = match invocation.io {
        Io::Files([stdout, stderr]) => vec![
            (0, Source::File(stdout), Filter::None),
            (1, Source::File(stderr), Filter::Clixml(Default::default())),
            // The launcher itself speaks only if it fails.
            (1, Source::Stream(output), Filter::None),
        ],
        Io::Log(log) => vec![(0, Source::KeptLog(log), Filter::None)],
        _ => [(0, Source::Stream(output), filter)]
            .into_iter()
            .chain(errors.map(|errors| (1, Source::Stream(errors), Filter::None)))
            .collect(),
    };
    let pump = Pump::new(&job);
    let gone = CancellationToken::new();
    let pumps = futures::future::join_all(
        sources.into_iter().map(|(index, source, filter)| pump.run(index, source, filter, &gone)),
    );

    // A recheck that finds no process is answered only once the job has ended.
    let mut last_recheck = None;
    let life = async {
        let exit = match &invocation.relay {
            Some(relay) => relayed(&jobs, &job, relay, &mut tree, &mut reports, &mut rechecks).await,
            None => local(&jobs, &job, &mut tree, &mut rechecks, &mut last_recheck).await,
        };
        job.close_input();
        gone.cancel();
        exit
    };
    let (exit, _) = tokio::join!(life, pumps);
    // A relay's own helpers, such as ssh's agent, are not the command's.
    if let Some(Relay { is_enclosed, .. }) = invocation.relay {
        let daemons = reports.borrow().daemons.clone();
        job.set_daemons(daemons.into_iter().map(|daemon| Daemon { is_enclosed, ..daemon }).collect());
        jobs.daemons.note_far(job.daemons());
    } else {
        job.set_daemons(jobs.daemons.adopt(&job.id, tree).await);
    }
    let (exit, failure) = match (invocation.relay, reports.borrow().latest) {
        (_, Some(Report::Exit(code))) => (Some(Exit::Code(code)), None),
        (_, Some(Report::NoFolder)) => (
            None,
            Some(format!("the folder {} could not be entered, so the command was not run", job.label.folder)),
        ),
        (Some(Relay { has_reports: true, failure, .. }), _) => (None, Some(failure)),
        _ => (exit, None),
    };
    jobs.finish(&job, exit, failure);
}

/// Waits for a command on this machine, and returns how its shell ended.
async fn local(
    jobs: &Jobs,
    job: &Job,
    tree: &mut Tree,
    rechecks: &mut RecheckRequests,
    last_recheck: &mut Option<tokio::sync::oneshot::Sender<()>>,
) -> Option<Exit> {
    let run = async {
        let mut kept = job.kept.subscribe();
        let exit = loop {
            tokio::select! {
                exit = tree.exited() => break exit,
                _ = kept.changed() => tree.release(),
            }
        };
        job.cancel_timeout();
        let mut survivors = tree.survivors().await;
        for millis in SETTLE_MILLIS {
            if survivors.is_empty() {
                return exit;
            }
            sleep(Duration::from_millis(millis)).await;
            survivors = tree.survivors().await;
        }
        if !survivors.is_empty() {
            jobs.move_to_background(job);
            job.linger(exit, survivors);
        }
        while !tree.survivors().await.is_empty() {
            *last_recheck = None;
            tokio::select! {
                _ = kept.changed() => tree.release(),
                () = tree.wait_until_empty() => {}
                request = rechecks.recv() => *last_recheck = request,
            }
        }
        exit
    };
    match job.stopping().run_until_cancelled(run).await {
        Some(exit) => Some(exit),
        None => stop(job, tree).await,
    }
}

/// Waits for a command behind a relay, and returns how the relay ended.
async fn relayed(
    jobs: &Jobs,
    job: &Job,
    relay: &Relay,
    tree: &mut Tree,
    reports: &mut watch::Receiver<Reports>,
    rechecks: &mut RecheckRequests,
) -> Option<Exit> {
    // The wrapper on the far side watches for leftover processes itself.
    rechecks.close();
    loop {
        tokio::select! {
            biased;
            _ = tree.exited() => break job.cancel_timeout(),
            () = job.stopping().cancelled() => break,
            Ok(()) = reports.changed() => {
                let code = match reports.borrow().latest {
                    Some(Report::Left(code)) => code,
                    Some(_) => break,
                    None => continue,
                };
                jobs.move_to_background(job);
                job.linger(Exit::Code(code), vec!["background processes".into()]);
            }
        }
    }
    if !job.has_terminal() {
        // The far side ends its processes when its stdin closes, and the relay then exits by itself.
        job.close_input();
        let grace = if job.stopping().is_cancelled() { GRACE + GRACE / 4 } else { GRACE / 4 };
        let _ = timeout(grace, tree.exited()).await;
    }
    if let Some(hang_ups) = &relay.hang_ups {
        let _ = hang_ups.send(relay.id.clone());
    }
    tree.stop(GRACE / 4).await;
    timeout(GRACE / 10, tree.exited()).await.ok()
}

async fn stop(job: &Job, tree: &mut Tree) -> Option<Exit> {
    if matches!(job.cause(), Some(Cause::Timeout(_)))
        && let Some(exit) = tree.exited().now_or_never()
        && tree.survivors().await.is_empty()
    {
        job.cancel_timeout();
        return Some(exit);
    }
    tree.stop(if matches!(job.cause(), Some(Cause::LogCap(_))) { Duration::ZERO } else { GRACE }).await;
    timeout(GRACE / 10, tree.exited()).await.ok()
}
