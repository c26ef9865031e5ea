//! Turns a command into the program and arguments that run it. The command's own text is never changed.

use std::path::{Path, PathBuf};

use super::{Family, Shell, Variables, powershell};
use crate::process::{Invocation, Io};
use crate::protocol::{Size, Syntax};

/// How a command is run, which decides its streams and environment.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mode {
    Foreground,
    Background,
    /// In a pseudo-terminal. `attended` means that the user started the command and is watching.
    Terminal {
        size: Size,
        attended: bool,
    },
}

impl Mode {
    /// Chooses the command's streams. Background jobs on Windows keep stdout and stderr in two logs.
    pub fn io(self, on_windows: bool) -> Io {
        match self {
            Self::Background if on_windows => Io::TwoPipes,
            Self::Terminal { size, .. } => Io::Terminal(size),
            _ => Io::Pipe,
        }
    }

    pub fn has_terminal(self) -> bool {
        matches!(self, Self::Terminal { .. })
    }
}

/// A command to run, independent of the shell that will run it.
#[derive(Debug, Clone)]
pub struct Request<'a> {
    pub command: &'a str,
    pub folder: &'a str,
    pub mode: Mode,
    pub variables: Variables,
    /// A private folder for the files that a command needs.
    pub scratch: &'a Path,
}

/// Why a command cannot be passed to the shell. Nothing has been run.
#[derive(Debug, thiserror::Error)]
pub enum InvokeError {
    #[error("cmd would run only the first line. Join the lines with && or write a .cmd file.")]
    SeveralLines,
    #[error(
        "the command is too long for {shell} (the limit is {limit} characters). Put it in a script file and run that."
    )]
    TooLong { shell: String, limit: usize },
    #[error(
        "cmd cannot work in the network folder {0}, so the command was not run. Choose another shell with /shell."
    )]
    NetworkFolder(String),
    #[error(
        "PowerShell could leave {0}, because of its name, so the command was not run. Put the begin, process and end blocks inside & {{ }}."
    )]
    PatternInFolder(String),
    #[error("could not prepare {}: {source}", .path.display())]
    Scratch { path: PathBuf, source: std::io::Error },
}

/// cmd refuses a longer line, and an MSYS program silently cuts a longer argument.
const LONGEST_WINDOWS_ARGUMENT: usize = 8000;

/// A start-up file may change folder, while the command was approved for `PERI_FOLDER`. These go back there. The POSIX
/// one shares the command's first line, so that line numbers in errors stay true.
const POSIX_RETURN: &str =
    r#"[ . -ef "$PERI_FOLDER" ] || builtin cd -- "$PERI_FOLDER" >/dev/null || exit 126; unset PERI_FOLDER; "#;
const FISH_RETURN: &str = "builtin cd -- $PERI_FOLDER; or exec false; set -e PERI_FOLDER";

/// The arguments that make `shell` run `command`, where arguments are passed as a list.
pub fn arguments(shell: &Shell, command: &str, mode: Mode) -> Vec<String> {
    match shell.family.syntax() {
        Syntax::PowerShell => powershell::arguments(command, mode),
        Syntax::Fish => vec!["-C".into(), FISH_RETURN.into(), "-c".into(), command.into()],
        Syntax::Posix if reads_start_up_file(shell) => vec!["-c".into(), [POSIX_RETURN, command].concat()],
        // Otherwise the command would be read as an option.
        Syntax::Posix if command.starts_with(['-', '+']) => vec!["-c".into(), "--".into(), command.into()],
        _ => vec!["-c".into(), command.into()],
    }
}

/// Whether `shell` runs a file of the user's even for `-c`.
fn reads_start_up_file(shell: &Shell) -> bool {
    match shell.family {
        Family::Zsh | Family::Fish => true,
        // The far side's variables cannot be seen from here.
        Family::Bash => !shell.is_local() || std::env::var_os("BASH_ENV").is_some(),
        _ => false,
    }
}

/// Builds the `Invocation` that runs a command in a shell on this machine. May write files to
/// `request.scratch`.
pub fn invocation(shell: &Shell, request: Request) -> Result<Invocation, InvokeError> {
    let Request { command, folder, mode, variables, scratch } = request;
    let mut invocation = Invocation {
        program: shell.path.clone().into(),
        args: arguments(shell, command, mode),
        folder: folder.into(),
        env: variables,
        io: mode.io(shell.is_on_windows()),
        ..Invocation::default()
    };
    let is_powershell = shell.family.syntax() == Syntax::PowerShell;
    if is_powershell || reads_start_up_file(shell) {
        invocation.env.push(("PERI_FOLDER".into(), Some(folder.into())));
    }
    if !shell.is_on_windows() {
        // The shell would otherwise print the folder with its links resolved.
        invocation.env.push(("PWD".into(), Some(folder.into())));
        if is_powershell && !mode.has_terminal() {
            invocation.env.extend(powershell::wide_terminal(scratch)?);
        }
        return Ok(invocation);
    }
    // Python ignores the console's code page when it writes to a pipe.
    invocation.env.push(("PYTHONIOENCODING".into(), Some("utf-8".into())));
    invocation.env.extend(powershell::own_modules(shell));
    if is_powershell {
        if !powershell::can_stay_in(folder, command) {
            return Err(InvokeError::PatternInFolder(folder.into()));
        }
        if mode == Mode::Background {
            powershell::launch_through_start_process(&mut invocation, command, scratch)?;
        }
        return Ok(invocation);
    }
    if command.encode_utf16().count() > LONGEST_WINDOWS_ARGUMENT {
        return Err(InvokeError::TooLong { shell: shell.name.clone(), limit: LONGEST_WINDOWS_ARGUMENT });
    }
    if shell.family == Family::Cmd {
        let command = command.trim_end_matches(['\r', '\n']);
        if command.contains('\n') {
            return Err(InvokeError::SeveralLines);
        }
        if folder.starts_with(r"\\") {
            // cmd would warn, and run the command in the Windows folder.
            return Err(InvokeError::NetworkFolder(folder.into()));
        }
        // With /s, cmd removes the outer quotes and reads the rest as typed.
        invocation.args = ["/d", "/s", "/c"].map(String::from).into();
        invocation.raw_tail = Some(format!("\"{command}\""));
    } else {
        // MSYS splits its own command line: it expands globs outside quotes and unescapes every backslash inside.
        let command = invocation.args.pop().unwrap_or_default();
        invocation.raw_tail = Some(format!("\"{}\"", command.replace('\\', r"\\").replace('"', "\\\"")));
    }
    Ok(invocation)
}
