//! The fixed scripts that run a command on the far side of `wsl.exe` or `ssh`.
//!
//! Killing a relay does not end the far side's processes, and the relay's exit code cannot be told from the
//! command's. So the wrapper enters the folder or refuses, ends the command when its stdin
//! closes, and reports in the output stream. The command stays one argument.

use super::{Family, Request, Shell, arguments};
use crate::process::Relay;
use crate::protocol::Environment;

/// The start of both scripts. Arguments: the marker, the folder, `apart` or `merged` for stderr, then the
/// program to run and that program's arguments.
const ENTER: &str = r#"marker=$1 folder=$2; shift 2
report() { [ -z "$marker" ] || printf '\036%s%s;' "$marker" "$1"; }
report start
case $folder in /*) ;; *) folder=$(wslpath -u "$folder" 2>/dev/null) ;; esac
[ -n "$folder" ] && cd "$folder" 2>/dev/null || { echo 'peri: cannot enter the folder'; report folder; exit 126; }
export PERI_FOLDER="$PWD"
"#;

/// Runs a command without a terminal, and ends the command's processes when the wrapper's stdin closes. On Linux,
/// a variable marks those that have left its session.
const PIPED: &str = r#"exec 3<&0 4>&1 5>&2 </dev/null 2>/dev/null
[ "$1" = apart ] || exec 5>&1; shift
{ own=; command -v setsid >/dev/null && own=setsid || set -m
  PERI_COMMAND=$marker $own /bin/sh -c 'echo $$; exec "$@" >&4 2>&5 3<&- 4>&- 5>&-' sh "$@"; echo $?; } | {
  read -r pid
  marked() { grep -ls "PERI_COMMAND=$marker" /proc/[0-9]*/environ | cut -d/ -f3; }
  end() { kill -$1 -$pid; pkill -$1 -s $pid; kill -$1 $(marked); }
  { read -r _ <&3; trap '' HUP TERM; end TERM; sleep 1; end KILL; } >/dev/null 4>&- 5>&- &
  read -r code
  trap '' PIPE
  alive() { kill -0 -$pid || pgrep -s $pid >/dev/null; }
  alive && sleep 0.2 && alive && { report "left=$code"; while alive; do sleep 1; done; }
  daemons=$(marked); [ -z "$daemons" ] || for daemon in $daemons; do
    name=$(tr -cd 'A-Za-z0-9._-' <"/proc/$daemon/comm") && report "daemon=$daemon $name"; done
  kill $!; report "exit=$code"; exit $code; }
"#;

/// Runs a command in a terminal, and kills the session once the wrapper has gone.
const TERMINAL: &str = r#"shift; trap : INT QUIT; export GPG_TTY="$(tty)"
(trap '' HUP TERM; while kill -0 $$; do sleep 1; done; pkill -KILL -s $$; kill -KILL 0) >/dev/null 2>&1 &
"$@"; code=$?; report "exit=$code"; exit $code
"#;

/// Returns the far side's whole argument list, and the `Relay` that describes the wrapper's reports.
///
/// `from_windows` matters twice: jobs there keep stderr apart, and ConPTY does not pass reports on.
pub fn wrap(shell: &Shell, request: &Request, from_windows: bool, failure: String) -> (Vec<String>, Relay) {
    let has_terminal = request.mode.has_terminal();
    let marker = (!(has_terminal && from_windows)).then(|| format!("peri-{:016x}:", fastrand::u64(..)));
    let script = [ENTER, if has_terminal { TERMINAL } else { PIPED }].concat();
    let streams =
        if request.mode.io(from_windows) == crate::process::Io::TwoPipes { "apart" } else { "merged" };
    let fixed = [
        "/bin/sh",
        "-c",
        &script,
        "peri",
        marker.as_deref().unwrap_or_default(),
        request.folder,
        streams,
        "env",
    ];
    let mut words: Vec<String> = fixed.map(str::to_owned).into();
    let (set, unset): (Vec<_>, Vec<_>) = request.variables.iter().partition(|(_, value)| value.is_some());
    words.extend(unset.iter().flat_map(|(name, _)| ["-u".to_owned(), name.clone()]));
    words.extend(
        set.iter().map(|(name, value)| format!("{name}={}", value.as_deref().unwrap_or_default().display())),
    );
    words.push(shell.path.clone());
    if shell.family == Family::Bash && matches!(shell.environment, Environment::Remote { .. }) {
        // Under sshd, Bash would read `.bashrc` again, after the login shell has.
        words.push("--norc".into());
    }
    words.extend(arguments(shell, request.command, request.mode));
    (words, Relay { marker: marker.map(|marker| format!("\x1e{marker}")), failure })
}
