//! A POSIX host, reached through the system's `ssh`. Nothing is installed there.

mod remote_files;

use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::Mutex;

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
            files::create_folder(scratch.path())?;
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
        match path.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("{}{rest}", self.home),
            _ if path.starts_with('/') => path.to_owned(),
            _ if path.is_empty() || path == "." => self.workspace.clone(),
            _ => format!("{}/{}", self.workspace.trim_end_matches('/'), path.trim_start_matches("./")),
        }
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

    fn script(script: &str, args: &[&str]) -> Vec<String> {
        ["/bin/sh", "-c", script, "peri"].iter().chain(args).map(|&word| word.to_owned()).collect()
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

    /// The shared connection cannot start as other programs do, in a session of its own, because it may have to
    /// prompt on peri's terminal. It needs no watchdog: it ends when its stdin closes.
    fn master(&self, options: &[&str], folder: &str) -> Command {
        let mut command = Command::new("ssh");
        command.args(self.arguments(options, &Self::script(GREETING, &[folder]))).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        for name in &self.hidden_variables {
            command.env_remove(name);
        }
        command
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
        let mut command = self.master(&options, folder);
        // The Ctrl-C that interrupts a turn must not end the connection, and every job with it.
        #[cfg(unix)]
        let loan = match login {
            Login::First { attended: true } => crate::process::TerminalLoan::to(&mut command),
            Login::First { attended: false } => None,
            Login::Again => {
                command.process_group(0);
                None
            }
        };
        #[cfg(windows)]
        if login == Login::Again {
            // Only the first login may prompt, which needs our console.
            command.creation_flags(windows_sys::Win32::System::Threading::CREATE_NO_WINDOW);
        }
        let mut child = command.spawn()?;
        let (stdout, mut stderr) = child
            .stdout
            .take()
            .zip(child.stderr.take())
            .ok_or_else(|| io::Error::other("it has no pipes"))?;
        let complaints = tokio::spawn(async move {
            let mut start = Vec::new();
            (&mut stderr).take(4096).read_to_end(&mut start).await?;
            tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await.map(|_| start)
        });
        let mut lines = BufReader::new(stdout.take(1 << 20)).split(b'\n');
        while let Some(line) = lines.next_segment().await? {
            if let ["peri-host", shell, os, home, workspace] =
                String::from_utf8_lossy(&line).splitn(5, '\t').collect::<Vec<_>>()[..]
            {
                return Ok((child, [shell, os, home, workspace].map(str::to_owned)));
            }
        }
        let destination = self.destination.clone();
        let status = child.wait().await?;
        #[cfg(unix)]
        if let Some(loan) = loan {
            loan.end(status);
        }
        if status.code() == Some(3) {
            return Err(SshError::NoFolder { destination, folder: folder.to_owned() });
        }
        let message = files::decode(&complaints.await.map_err(io::Error::other)??).trim().to_owned();
        let message = if message.is_empty() { format!("ssh ended with {status}") } else { message };
        Err(SshError::Connect { destination, message })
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
