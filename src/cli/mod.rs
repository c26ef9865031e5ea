//! The command line, and the two front ends that print lines: `exec` and `--plain`.

mod args;
mod doctor;
mod exec;
mod log;
mod plain;
mod printer;
mod signals;

use std::error::Error;
use std::io::{self, IsTerminal, Read};
use std::process::ExitCode;

use clap::CommandFactory;

use self::args::{Args, Mode};
use self::signals::{OnInterrupt, Signals};
use crate::backend::Destination;
use crate::output::printable;
use crate::protocol::{FrontEnd, Input};
use crate::runtime::{self, Options};
use crate::settings::Places;
use crate::shell::Host;
use crate::{acp, files, model, tool_server, tui};

/// More piped input than this is refused: no model could read it.
const LARGEST_STDIN: u64 = 16 << 20;

const NO_THREAD: &str = "could not start a thread. The limit on processes (ulimit -u) may be too low.";

type Failure = Box<dyn Error>;

pub fn main() -> ExitCode {
    if let Some(code) = crate::process::run_internal_role()
        .or_else(crate::sandbox::run_internal_role)
        .or_else(crate::shell::run_internal_role)
    {
        return code;
    }
    crate::process::tune_allocator();
    #[cfg(target_os = "linux")]
    crate::process::raise_descriptor_limit();
    #[cfg(unix)]
    {
        crate::process::normalise_signals();
        // SAFETY: this is still the only thread.
        unsafe { crate::process::hide_variables(&model::key_variables(&Host::current())) };
    }
    let args = Args::from_process();
    end_on_panic();
    let result = async_runtime().and_then(|tokio| {
        let result = tokio.block_on(run(args));
        // A thread may still be waiting to read stdin.
        tokio.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| match error.downcast_ref::<io::Error>() {
        Some(error) if error.kind() == io::ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        _ => {
            let _ = io::Write::write_all(
                &mut io::stderr(),
                format!("peri: {}\n", printable(&error.to_string())).as_bytes(),
            );
            ExitCode::FAILURE
        }
    })
}

/// Whichever task has panicked, nothing can be trusted afterwards. The watchdog ends the commands.
fn end_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        // The TUI's thread must not draw again on the restored terminal.
        let _stdout = io::stdout().lock();
        tui::terminal::restore();
        // Libraries panic when the system refuses them a thread, which is no bug of theirs or ours.
        if panic
            .payload_as_str()
            .is_some_and(|message| message.contains("spawn") && message.contains("thread"))
        {
            let _ = io::Write::write_all(&mut io::stderr(), format!("peri: {NO_THREAD}\n").as_bytes());
            std::process::exit(1);
        }
        report(panic);
        std::process::exit(101);
    }));
}

/// tokio queues blocking work when it cannot start a thread, but only if it has one already. So one is started now and
/// kept, and a command that uses up the user's processes cannot end peri.
fn async_runtime() -> Result<tokio::runtime::Runtime, Failure> {
    const FOR_EVER: std::time::Duration = std::time::Duration::from_secs(u32::MAX as u64);
    let tokio =
        tokio::runtime::Builder::new_current_thread().enable_all().thread_keep_alive(FOR_EVER).build()?;
    tokio.spawn_blocking(|| {});
    Ok(tokio)
}

async fn run(args: Args) -> Result<ExitCode, Failure> {
    let options = args.options()?;
    if let Some(path) = std::env::var_os("PERI_LOG").filter(|path| !path.is_empty()) {
        log::start(path.as_ref(), options.secrets.clone())?;
    }
    let is_terminal = io::stdin().is_terminal();
    #[cfg(unix)]
    if args.mode.as_ref().is_some_and(|mode| !matches!(mode, Mode::Acp { login: true }))
        || !is_terminal
        || !io::stdout().is_terminal()
        || (args.plain && !plain::reads_keys())
    {
        signals::handle_suspension()?;
    }
    match args.mode {
        Some(Mode::Completions { target }) => {
            let mut script = Vec::new();
            clap_complete::generate(target, &mut Args::command(), "peri", &mut script);
            io::Write::write_all(&mut io::stdout(), &script)?;
            Ok(ExitCode::SUCCESS)
        }
        Some(Mode::Doctor) => Ok(doctor::run(options).await?),
        Some(Mode::Acp { login: true }) => run_tui(Options { signs_in: true, ..options }, None).await,
        Some(Mode::Mcp) => {
            let (ops, orders) = runtime::Ops::channel();
            let serving = async { tool_server::serve(options, orders).await.map(|()| ExitCode::SUCCESS) };
            Signals::new(OnInterrupt::Exit)?.guard(ops, serving).await
        }
        Some(Mode::Acp { .. }) => {
            let (ops, orders) = runtime::Ops::channel();
            Signals::new(OnInterrupt::Exit)?
                .guard(ops, async { acp::serve(options, orders).await.map(|()| ExitCode::SUCCESS) })
                .await
        }
        Some(Mode::Exec { json, prompt }) => one_turn(options, prompt, json).await,
        None if args.plain => {
            let on_interrupt = if is_terminal { OnInterrupt::Interrupt } else { OnInterrupt::Exit };
            let (history_file, secrets) = (Places::of_user()?.input_history(), options.secrets.clone());
            Signals::new(on_interrupt)?
                .run(Options { attended: is_terminal, ..options }, |handle| {
                    plain::run(handle, history_file, secrets, join(args.prompt))
                })
                .await
        }
        None if !is_terminal || !io::stdout().is_terminal() => one_turn(options, args.prompt, false).await,
        None => run_tui(options, join(args.prompt)).await,
    }
}

async fn run_tui(options: Options, prompt: Option<String>) -> Result<ExitCode, Failure> {
    let interface = tui::Interface::prepare(tui_setup(&options)?)?;
    let interface = |handle| async { interface.run(handle, prompt).await.map(|()| ExitCode::SUCCESS) };
    Signals::new(OnInterrupt::Interrupt)?.run(Options { attended: true, ..options }, interface).await
}

fn version() -> String {
    format!("peri {} on {} {}", env!("CARGO_PKG_VERSION"), std::env::consts::OS, std::env::consts::ARCH)
}

fn join(words: Vec<String>) -> Option<String> {
    Some(words.join(" ")).filter(|prompt| !prompt.trim().is_empty())
}

async fn one_turn(options: Options, words: Vec<String>, json: bool) -> Result<ExitCode, Failure> {
    model::warm_up();
    let piped = if io::stdin().is_terminal() { Vec::new() } else { read_stdin().await? };
    if piped.len() as u64 > LARGEST_STDIN {
        return Err(format!("stdin was not used: {}", files::too_large(LARGEST_STDIN)).into());
    }
    // Piped text never names a command.
    let is_command = words.first().is_some_and(|word| matches!(Input::parse(word), Input::Slash(_)));
    let parts: Vec<_> = join(words).into_iter().chain(join(vec![files::decode(&piped)])).collect();
    if parts.is_empty() {
        return Err(
            "there is no prompt. Give one as an argument or on stdin, or run peri in a terminal.".into()
        );
    }
    let prompt = if is_command { Input::Slash } else { Input::Message }(parts.join("\n\n"));
    Signals::new(OnInterrupt::Exit)?
        .run(Options { front_end: FrontEnd::Exec, ..options }, |handle| exec::run(handle, prompt, json))
        .await
}

async fn read_stdin() -> io::Result<Vec<u8>> {
    let mut reading = tokio::task::spawn_blocking(|| {
        let mut bytes = Vec::new();
        io::stdin().take(LARGEST_STDIN + 1).read_to_end(&mut bytes).map(|_| bytes)
    });
    if let Ok(read) = tokio::time::timeout(std::time::Duration::from_secs(1), &mut reading).await {
        return read?;
    }
    // A pipe that was only inherited may never end.
    let _ = io::Write::write_all(
        &mut io::stderr(),
        b"peri: waiting for the end of stdin, which is added to the prompt\n",
    );
    reading.await?
}

fn tui_setup(options: &Options) -> Result<tui::Setup, Failure> {
    let host = Host::current();
    let mut resume = vec!["peri".to_owned()];
    resume.extend(
        (options.folder.as_os_str() != ".")
            .then(|| ["-C".into(), options.folder.display().to_string()])
            .into_iter()
            .flatten(),
    );
    match &options.destination {
        Destination::Here => {}
        Destination::Remote(target) => resume.extend(["--remote".into(), target.clone()]),
        Destination::Image(image) => resume.extend(["--container".into(), image.clone()]),
    }
    let model = options.overrides.iter().filter(|(key, _)| key == "model" || key == "base-url");
    resume.extend(model.flat_map(|(key, value)| [format!("--{key}"), value.clone()]));
    Ok(tui::Setup {
        history_file: Places::of_user()?.input_history(),
        workspace: (!matches!(options.destination, Destination::Remote(_))).then(|| options.folder.clone()),
        home: std::env::home_dir().unwrap_or_default().display().to_string(),
        no_color: host.variable("NO_COLOR").is_some(),
        secrets: options.secrets.clone(),
        resume_command: format!("{} --resume", printable(&shell_words::join(resume))),
    })
}
