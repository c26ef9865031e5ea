//! A POSIX host, reached through the system's `ssh`. Nothing is installed there.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::process::{Child, Command};
use tokio::sync::Mutex;

use super::far_files::FarFiles;
use super::lifeline::{self, Refusal};
use super::paths::resolve_far;
use crate::files;
use crate::process::{Invocation, Scratch};
use crate::protocol::Environment;
use crate::shell::{Family, Request, Shell, wrapper};

/// Says what is there, then holds the shared connection open until peri closes its stdin or dies.
const GREETING: &str = r#"cd -- "${1:-.}" >/dev/null || exit 3
printf '\nperi-host\t%s\t%s\t%s\t%s\n' "${SHELL:-/bin/sh}" "$(uname -s)" "$HOME" "$(pwd)"; exec cat >/dev/null"#;

#[derive(Debug, thiserror::Error)]
pub enum SshError {
    #[error("could not run ssh: {0}")]
    Start(#[from] io::Error),
    #[error("could not connect to {destination}: {message}")]
    Connect { destination: String, message: String },
    #[error("{destination} has no folder {folder}")]
    NoFolder { destination: String, folder: String },
}

pub struct Ssh {
    pub destination: String,
    pub workspace: String,
    pub shell: Shell,
    home: String,
    link: Link,
    scratch: Arc<Scratch>,
    master: Mutex<Child>,
}

/// How to reach the host.
struct Link {
    destination: String,
    /// The socket of the shared connection, where ssh can have one.
    socket: Option<PathBuf>,
    hidden_variables: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Login {
    /// It may prompt.
    First {
        attended: bool,
    },
    Again,
}

impl Ssh {
    /// `target` is `[USER@]HOST[:DIR]`. ssh may ask for a password or about the host's key on the terminal.
    pub async fn connect(
        target: &str,
        scratch: Arc<Scratch>,
        hidden_variables: Vec<String>,
        attended: bool,
    ) -> Result<Self, SshError> {
        let (destination, folder) = split_target(target);
        // Windows' ssh cannot share a connection, and a socket's path has to be short.
        let socket =
            Some(scratch.path().join("ssh")).filter(|path| cfg!(unix) && path.as_os_str().len() < 85);
        if socket.is_some() {
            // `folder` ignores a failure to create it, and the socket cannot do without.
            files::create_folder(scratch.folder())?;
        }
        let link = Link { destination: destination.clone(), socket, hidden_variables };
        let (master, [shell, os, home, workspace]) = link.open(folder, Login::First { attended }).await?;
        let environment = Environment::Remote { host: destination.clone(), os };
        let shell =
            Shell::new(Family::of_program(&shell).unwrap_or(Family::Other), &shell, &shell, environment);
        Ok(Self { destination, workspace, shell, home, link, scratch, master: Mutex::new(master) })
    }

    async fn reconnect_if_lost(&self) -> Result<(), SshError> {
        let mut master = self.master.lock().await;
        if master.try_wait()?.is_some() {
            if let Some(stale) = &self.link.socket {
                let _ = std::fs::remove_file(stale);
            }
            *master = self.link.open("/", Login::Again).await?.0;
        }
        Ok(())
    }

    pub(super) fn resolve(&self, path: &str) -> String {
        resolve_far(path, &self.workspace, &self.home)
    }

    pub(super) async fn files(&self) -> io::Result<FarFiles<'_>> {
        self.reconnect_if_lost().await.map_err(io::Error::other)?;
        let relay =
            Box::new(|words: Vec<String>| self.link.invocation(&[&["-T"], Link::CLIENT].concat(), &words));
        Ok(FarFiles { relay, place: &self.destination, workspace: &self.workspace, scratch: &self.scratch })
    }

    pub(super) async fn invocation(&self, request: &Request<'_>) -> Result<Invocation, SshError> {
        self.reconnect_if_lost().await?;
        let failure = format!(
            "the connection to {} was lost, so the command's result is unknown. The next command reconnects",
            self.destination
        );
        let (words, relay) = wrapper::wrap(&self.shell, request, cfg!(windows), failure);
        let terminal: &[_] = if request.mode.has_terminal() { &["-tt", "-e", "none"] } else { &["-T"] };
        // What ssh itself has to say would be taken for the command's output.
        let options = [terminal, &["-oLogLevel=QUIET"], Link::CLIENT].concat();
        Ok(Invocation {
            io: request.mode.io(cfg!(windows)),
            relay: Some(relay),
            ..self.link.invocation(&options, &words)
        })
    }
}

impl Link {
    /// No prompt may appear once the interface is up.
    const CLIENT: &[&str] =
        &["-oBatchMode=yes", "-oControlMaster=no", "-oClearAllForwardings=yes", "-oLogLevel=ERROR"];

    fn arguments(&self, options: &[&str], words: &[String]) -> Vec<String> {
        let socket =
            self.socket.iter().flat_map(|path| ["-S".to_owned(), path.to_string_lossy().replace('%', "%%")]);
        let options = options
            .iter()
            .chain(&["-oRemoteCommand=none", "-oServerAliveInterval=15"])
            .map(|&option| option.to_owned());
        options
            .chain(socket)
            .chain(["--".to_owned(), self.destination.clone(), command_line(words)])
            .collect()
    }

    fn invocation(&self, options: &[&str], words: &[String]) -> Invocation {
        Invocation {
            program: "ssh".into(),
            args: self.arguments(options, words),
            folder: std::env::current_dir().unwrap_or_else(|_| std::env::temp_dir()),
            env: self.hidden_variables.iter().map(|name| (name.clone(), None)).collect(),
            ..Invocation::default()
        }
    }

    /// Returns the connection, with the host's shell, OS, home and the full path of `folder`.
    async fn open(&self, folder: &str, login: Login) -> Result<(Child, [String; 4]), SshError> {
        let mut options = vec!["-T"];
        options.extend(self.socket.iter().flat_map(|_| ["-oControlMaster=yes", "-oControlPersist=no"]));
        options.extend(if login == Login::Again {
            &["-oBatchMode=yes", "-oConnectTimeout=15"][..]
        } else {
            &[]
        });
        let mut command = Command::new("ssh");
        command.args(self.arguments(&options, &wrapper::script(GREETING, &[folder]))).kill_on_drop(true);
        // Only the first login may prompt.
        if login == Login::Again {
            lifeline::detach(&mut command);
        }
        #[cfg(unix)]
        let loan = (login == Login::First { attended: true })
            .then(|| crate::process::TerminalLoan::to(&mut command))
            .flatten();
        let Refusal { status, message } = match lifeline::open(&mut command, &self.hidden_variables).await? {
            Ok(greeting) => return Ok((greeting.child, greeting.fields)),
            Err(refusal) => refusal,
        };
        #[cfg(unix)]
        if let Some(loan) = loan {
            loan.end(status);
        }
        let destination = self.destination.clone();
        Err(match status.code() {
            Some(3) => SshError::NoFolder { destination, folder: folder.to_owned() },
            _ => SshError::Connect { destination, message },
        })
    }
}

fn split_target(target: &str) -> (String, &str) {
    // An IPv6 address is written in brackets.
    let host_end =
        target.find("]:").map(|at| at + 1).or_else(|| target.find(':').filter(|_| !target.ends_with(']')));
    let (destination, folder) = host_end.map_or((target, ""), |at| (&target[..at], &target[at + 1..]));
    let from_home = folder.strip_prefix("~/").or(folder.strip_prefix('~').filter(|rest| rest.is_empty()));
    (destination.replace(['[', ']'], ""), from_home.unwrap_or(folder))
}

/// The remote login shell parses this line, and sh, fish and csh disagree about quoting.
/// They agree on single quotes around plain characters, so all others travel as octal escapes for `printf`.
fn command_line(words: &[String]) -> String {
    let quoted: Vec<_> = words.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''"))).collect();
    let mut escaped = String::new();
    for c in format!("exec {}", quoted.join(" ")).chars() {
        if matches!(c, '\'' | '\\' | '!' | '%') || c.is_ascii_control() {
            escaped += &format!("\\{:03o}", c as u32);
        } else {
            escaped.push(c);
        }
    }
    format!(r#"exec /bin/sh -c 'eval "$(printf "$0")"' '{escaped}'"#)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_target_is_a_destination_and_a_folder() {
        let cases = [
            ("h", ("h", "")),
            ("u@h:/a:b", ("u@h", "/a:b")),
            ("h:~/x", ("h", "x")),
            ("u@[::1]:d", ("u@::1", "d")),
            ("[::1]", ("::1", "")),
        ];
        for (target, (destination, folder)) in cases {
            assert_eq!(super::split_target(target), (destination.to_owned(), folder));
        }
    }
}
