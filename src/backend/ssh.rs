//! A POSIX host, reached through the system's `ssh`. Nothing is installed there.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::Mutex;

use crate::files;
use crate::process::{Invocation, helper};
use crate::shell::{Environment, Family, Request, Shell, wrapper};

/// Says what is there, then holds the shared connection open until peri closes its stdin or dies.
const GREETING: &str = r#"cd -- "${1:-.}" >/dev/null || exit 3
printf '\nperi-host\t%s\t%s\t%s\t%s\n' "${SHELL:-/bin/sh}" "$(uname -s)" "$HOME" "$(pwd)"; exec cat >/dev/null"#;

const READ: &str = r#"[ -e "$1" ] || exit 4
[ -f "$1" ] || { echo 'it is not a regular file' >&2; exit 1; }
[ $(wc -c <"$1") -le "$2" ] || exit 5
exec cat "$1""#;

/// The length check keeps a dropped connection from leaving half a file.
const WRITE: &str = r#"set -e; path=$1
if [ -L "$path" ]; then path=$(readlink -f "$path"); fi
mkdir -p "${path%/*}/"; new=${path%/*}/.peri-$$; trap 'rm -f "$new"' EXIT
if [ -e "$path" ]; then : >>"$path"; cp -p "$path" "$new"; fi
cat >"$new"; [ $(wc -c <"$new") -eq "$2" ]
if [ -n "$(find "$path" -prune -links +1 2>/dev/null)" ]; then cat "$new" >"$path"; else mv -f "$new" "$path"; fi"#;

const FIND_UPWARDS: &str = r#"cd "${1%/*}/" || exit; name=${1##*/}; start=$PWD; found=
while :; do
  if [ -f "$name" ] && [ ! -L "$name" ]; then found="$PWD/$name
$found"; fi
  if [ -e .git ]; then printf %s "$found"; exit; fi
  [ "$PWD" != / ] && cd .. || break
done
printf %s "$found" | grep -Fx "$start/$name""#;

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
        scratch: &Path,
        hidden_variables: Vec<String>,
        attended: bool,
    ) -> Result<Self, SshError> {
        let (destination, folder) = split_target(target);
        // Windows' ssh cannot share a connection, and a socket's path has to be short.
        let socket = Some(scratch.join("ssh")).filter(|path| cfg!(unix) && path.as_os_str().len() < 85);
        if socket.is_some() {
            files::create_folder(scratch)?;
        }
        let link = Link { destination: destination.clone(), socket, hidden_variables };
        let (master, [shell, os, home, workspace]) = link.open(folder, Login::First { attended }).await?;
        let environment = Environment::Remote { host: destination.clone(), os };
        let shell =
            Shell::new(Family::of_program(&shell).unwrap_or(Family::Other), &shell, &shell, environment);
        Ok(Self { destination, workspace, shell, home, link, master: Mutex::new(master) })
    }

    async fn reconnect_if_lost(&self) -> Result<(), SshError> {
        let mut master = self.master.lock().await;
        if master.try_wait()?.is_some() {
            self.link.socket.iter().for_each(|stale| drop(std::fs::remove_file(stale)));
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
        Ok(Invocation {
            program: "ssh".into(),
            // What ssh itself has to say would be taken for the command's output.
            args: self.link.arguments(&[terminal, &["-oLogLevel=QUIET"], Link::CLIENT].concat(), &words),
            raw_tail: None,
            folder: std::env::current_dir().unwrap_or_else(|_| std::env::temp_dir()),
            env: self.link.hidden_variables.iter().map(|name| (name.clone(), None)).collect(),
            io: request.mode.io(cfg!(windows)),
            relay: Some(relay),
        })
    }

    pub(super) async fn read(&self, path: &str, limit: u64) -> io::Result<Vec<u8>> {
        self.run(READ, path, limit, &[]).await
    }

    pub(super) async fn write(&self, path: &str, bytes: &[u8]) -> io::Result<()> {
        self.run(WRITE, path, bytes.len() as u64, bytes).await.map(drop)
    }

    pub(super) async fn repository_files(&self, name: &str) -> Vec<String> {
        let listing = self.run(FIND_UPWARDS, &self.resolve(name), 0, &[]).await.unwrap_or_default();
        files::decode(&listing).lines().map(str::to_owned).collect()
    }

    async fn run(&self, script: &str, path: &str, size: u64, input: &[u8]) -> io::Result<Vec<u8>> {
        self.reconnect_if_lost().await.map_err(io::Error::other)?;
        // A start-up file of the remote shell may print something first.
        const START: &str = "\x1eperi-file:";
        let script = format!("printf '{START}'\n{script}");
        let mut child = self
            .link
            .command(&[&["-T"], Link::CLIENT].concat(), &script, &[path, &size.to_string()])
            .spawn()?;
        let stdin = child.stdin.take();
        // If the write fails, the exit status says why.
        let send = async { stdin?.write_all(input).await.ok() };
        let mut output = tokio::join!(send, child.wait_with_output()).1?;
        match (output.status.code(), memchr::memmem::find(&output.stdout, START.as_bytes())) {
            (Some(0), Some(start)) => Ok(output.stdout.split_off(start + START.len())),
            (Some(4), _) => Err(io::Error::new(io::ErrorKind::NotFound, "there is no such file")),
            (Some(5), _) => Err(files::too_large(size)),
            _ => Err(io::Error::other(format!(
                "{} on {}",
                files::decode(&output.stderr).trim(),
                self.destination
            ))),
        }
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

    fn command(&self, options: &[&str], script: &str, args: &[&str]) -> Command {
        let words: Vec<_> =
            ["/bin/sh", "-c", script, "peri"].iter().chain(args).map(|&word| word.to_owned()).collect();
        let mut command = helper("ssh");
        command
            .args(self.arguments(options, &words))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        self.hidden_variables.iter().for_each(|name| _ = command.env_remove(name));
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
        let mut command = self.command(&options, GREETING, &[folder]);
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
        if login != Login::Again {
            // Prompts need our console.
            command.creation_flags(0);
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
        loan.into_iter().for_each(|loan| loan.end(status));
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
