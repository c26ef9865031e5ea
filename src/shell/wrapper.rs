//! The fixed scripts that run a command on the far side of a relay: `wsl.exe`, `ssh` or a container engine.
//!
//! Killing a relay does not end the far side's processes, and the relay's exit code cannot be told from the
//! command's. So the wrapper enters the folder or refuses, ends the command when its stdin
//! closes, and reports in the output stream. The command stays one argument.

use super::{Family, Request, Shell, arguments};
use crate::process::{Io, Relay};
use crate::protocol::Environment;

const UNREPORTED: &str = "unreported";

/// The start of both scripts. Its arguments are the relay's ID, the folder, how the streams are used, and then the
/// program to run with that program's arguments.
///
/// `members` lists the processes of the session that `$1` leads, and `marked` those that have inherited the command's
/// variable. macOS shows no sessions, so there the members are a process group with its descendants and their groups.
const ENTER: &str = r#"marker=$1 folder=$2 streams=$3; shift 3
report() { [ "$streams" = unreported ] || printf '\036%s%s;' "$marker" "$1"; }
report start
case $folder in /*) ;; *) folder=$(wslpath -u "$folder" 2>/dev/null) ;; esac
[ -n "$folder" ] && cd "$folder" 2>/dev/null || { echo 'peri: cannot enter the folder'; report folder; exit 126; }
export PERI_FOLDER="$PWD"
has_proc() { [ -r /proc/self/environ ]; }
if has_proc; then
  session='^[0-9]* (.*) [^Z] [0-9]* [0-9]*'
  members() { grep -ls "$session $1 " /proc/[0-9]*/stat | cut -d/ -f3; }
  marked() { grep -ls "PERI_COMMAND=$marker" /proc/[0-9]*/environ | cut -d/ -f3; }
  any_left() { grep -qs -e "$session $1 " -e "PERI_COMMAND=$marker" /proc/[0-9]*/stat /proc/[0-9]*/environ; }
else
  members() { ps -A -o pid= -o ppid= -o pgid= | awk -v leader=$1 '{ parent[$1] = $2; group[$1] = $3 } END {
    for (ours[leader] = more = 1; more--;) for (p in group) if (!seen[p] && (ours[group[p]] || seen[parent[p]])) {
      seen[p] = ours[group[p]] = more = 1; print p } }'; }
  marked() { ps -AEww -o pid= -o command= | awk -v id="$marker" 'index($0, "PERI_COMMAND=" id) { print $1 }'; }
  any_left() { :; }
fi
"#;

/// Runs a command without a terminal, and ends the command's processes when the wrapper's stdin closes.
const PIPED: &str = r#"exec 3<&0 4>&1 5>&2 </dev/null 2>/dev/null
[ "$streams" = apart ] || exec 5>&1
{ own=; command -v setsid >/dev/null && own=setsid || set -m
  PERI_COMMAND=$marker $own /bin/sh -c 'echo $$; exec "$@" >&4 2>&5 3<&- 4>&- 5>&-' sh "$@"; echo $?; } | {
  read -r pid
  end() { found="$found $(members $pid; marked)"; kill -$1 -$pid; kill -$1 $found; }
  { read -r _ <&3; trap '' HUP TERM; found=; end TERM; sleep 1; end KILL; } >/dev/null 4>&- 5>&- &
  read -r code
  trap '' PIPE
  alive() { [ -n "$(members $pid)" ]; }
  if any_left $pid; then
    alive && sleep 0.2 && alive && { report "left=$code"; while alive; do sleep 1; done; }
    for daemon in $(marked); do
      name=$(cat "/proc/$daemon/comm" || ps -c -o comm= -p $daemon) &&
        report "daemon=$daemon $(printf %.15s "$name" | tr -cd 'A-Za-z0-9._-')"; done
  fi
  kill $!; report "exit=$code"; exit $code; }
"#;

/// Runs a command in a terminal, and kills the session once the wrapper has gone. The watcher is in that session, so a
/// new shell does the killing.
const TERMINAL: &str = r#"trap : INT QUIT; export GPG_TTY="$(tty)"
(trap '' HUP TERM; found=; while kill -0 $$; do has_proc || found=$(members $$); sleep 1; done
  /bin/sh -c 'kill -KILL "$@" 0' sh $found $(members $$); exit) >/dev/null 2>&1 &
"$@"; code=$?; report "exit=$code"; exit $code
"#;

/// The arguments that make `/bin/sh` run `script` with `args`.
pub fn script(script: &str, args: &[&str]) -> Vec<String> {
    ["/bin/sh", "-c", script, "peri"].iter().chain(args).map(|&word| word.to_owned()).collect()
}

/// Returns the far side's whole argument list, and the `Relay` that describes the wrapper's reports. No argument of
/// the wrapper's own is empty, since `wsl.exe` up to version 2.4.11 refuses those.
///
/// `from_windows` matters twice: jobs there keep stderr apart, and ConPTY does not pass reports on.
pub fn wrap(shell: &Shell, request: &Request, from_windows: bool, failure: String) -> (Vec<String>, Relay) {
    let (body, streams) = match request.mode.io(from_windows) {
        Io::Terminal(_) if from_windows => (TERMINAL, UNREPORTED),
        Io::Terminal(_) => (TERMINAL, "merged"),
        Io::TwoPipes => (PIPED, "apart"),
        _ => (PIPED, "merged"),
    };
    let id = format!("peri-{:016x}:", fastrand::u64(..));
    let mut words = script(&[ENTER, body].concat(), &[&id, request.folder, streams, "env"]);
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
    (words, Relay { id, has_reports: streams != UNREPORTED, failure, is_enclosed: false, hang_ups: None })
}

#[cfg(all(test, unix))]
mod tests {
    use std::io::{BufRead, BufReader, Read};
    use std::process::{Command, Stdio};

    use super::*;
    use crate::shell::tests::request;
    use crate::shell::{Host, Mode, automatic};

    /// On Linux, this takes away what macOS lacks: `/proc`, `setsid` and `pkill -s`.
    #[test]
    fn without_sessions_a_child_in_a_group_of_its_own_still_ends() {
        let tools = tempfile::tempdir().unwrap();
        for name in ["awk", "env", "sleep", "perl", "tr", "cat", "ps"] {
            std::os::unix::fs::symlink(which::which(name).unwrap(), tools.path().join(name)).unwrap();
        }
        let command =
            r#"perl -e 'setpgrp; $SIG{TERM} = "IGNORE"; $| = 1; print "ready\n"; sleep 600' & wait"#;
        let bash = automatic(&Host::current()).unwrap();
        let (words, _) = wrap(&bash, &request(command, "/", Mode::Foreground), false, String::new());
        let mut wrapper = Command::new(&bash.path)
            .args(words[1..].iter().map(|word| word.replace("/proc/self/environ", "/nonexistent")))
            .env_clear()
            .env("PATH", tools.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut output, mut text) = (BufReader::new(wrapper.stdout.take().unwrap()), String::new());
        output.read_line(&mut text).unwrap();
        drop(wrapper.stdin.take());
        // The child holds the pipe for as long as it lives.
        let (ended, waiting) = std::sync::mpsc::channel();
        std::thread::spawn(move || ended.send(output.read_to_string(&mut text).map(|_| text).unwrap()));
        let text = waiting.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
        assert!(text.contains("ready\n") && text.contains("exit=143;"), "{text}");
        wrapper.wait().unwrap();
    }
}
