//! Says how a foreground command has ended, or why it is now a job.

use std::time::Duration;

use crate::jobs::{Job, Origin, Phase};
use crate::output::last_lines;
use crate::process::Exit;
use crate::protocol::FrontEnd;
use crate::tools::executor::Executor;
use crate::tools::result::{Done, pointer_to_log};

/// A command that sleeps for this long is polling for something, such as a remote build.
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
/// How programs say that they wanted a terminal.
const NO_TERMINAL_PHRASES: &[&str] = &[
    "/dev/tty",
    "not a tty",
    "not a terminal",
    "terminal is required",
    "terminal prompts disabled",
    "Inappropriate ioctl",
];

pub(super) fn result(job: &Job, executor: &Executor, is_waiting: bool) -> Done {
    job.mark_reported();
    let (excerpt, log) = {
        let stream = &job.streams()[0];
        (stream.excerpt(), stream.log_path().filter(|_| !stream.is_whole()).map(ToOwned::to_owned))
    };
    // The user is about to see that screen, and the model gets the outcome with the job's end.
    let is_handed_over = is_waiting && job.label.origin == Origin::User;
    let output = match job.is_running() {
        true if is_handed_over => String::new(),
        true => job.news(),
        false => excerpt,
    };
    let id = &job.id;
    let (summary, mut notes, failed) = match job.phase() {
        Phase::Running if is_handed_over => (
            format!("went on in a terminal, as {id}"),
            vec![format!("It went on in a terminal, as {id}.")],
            false,
        ),
        Phase::Running if job.has_terminal() && job.label.origin == Origin::Model => {
            let state = if is_waiting { "Waiting for input" } else { "Still running" };
            let mut notes = vec![format!(
                "{state}, as {id}, with no timeout. Type into it with check_async_tasks write."
            )];
            let may_want_password = ["passw", "passphrase"]
                .iter()
                .any(|word| last_lines(&output, 3, 400).to_lowercase().contains(word));
            notes.extend(
                (may_want_password && executor.outlives_turn() && executor.front_end() == FrontEnd::Terminal)
                    .then(|| format!("For a password, ask the user to /task attach {id}.")),
            );
            if !is_waiting {
                job.mark_unexpected();
            }
            (format!("running as {id}"), notes, false)
        }
        Phase::Running => {
            job.mark_unexpected();
            let note =
                format!("Still running, so it is now the background job {id}. {}", executor.fate_of_jobs());
            (format!("moved to {id}"), vec![note], false)
        }
        Phase::Lingering { exit, mut survivors } => {
            survivors.dedup();
            survivors.truncate(8);
            (
                format!("{exit}, left {id} running"),
                vec![format!("It left {} running, which is now the job {id}.", survivors.join(", "))],
                exit != Exit::Code(0),
            )
        }
        Phase::Ended(ending) if ending.cause.is_some() || ending.failure.is_some() => {
            (job.state(), vec![format!("The command did not finish: {}.", job.state())], true)
        }
        Phase::Ended(ending) => (job.state(), Vec::new(), ending.exit != Some(Exit::Code(0))),
    };
    if !job.has_terminal()
        && NO_TERMINAL_PHRASES.iter().any(|phrase| last_lines(&output, 10, 2000).contains(phrase))
    {
        let for_user =
            if executor.front_end() == FrontEnd::Terminal { " (the user can use /tty)" } else { "" };
        notes.push(format!("It seems to need a terminal. Run it again with tty: true{for_user}."));
    }
    notes.extend(log.as_deref().map(pointer_to_log));
    notes.extend((output.is_empty() && !is_handed_over).then(|| "(no output)".into()));
    notes.push(job.facts(&executor.usual()));
    Done {
        stable_text: Some(job.state() + &output),
        output,
        is_bounded: true,
        details: notes.join("\n"),
        failed,
        summary,
        exit_code: job.exit().and_then(Exit::code),
        log,
        waited: job.age() >= SHORTEST_PAUSE && job.label.command.to_lowercase().contains("sleep "),
        ..Done::default()
    }
}
