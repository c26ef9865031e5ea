//! Reads and writes files behind a relay, with small `sh` scripts.

use std::io;
use std::time::Duration;

use super::{LARGEST_FILE, ReplaceError, Replacement, Version};
use crate::files;
use crate::process::{Bounds, Exit, Invocation, Io, Scratch};
use crate::shell::wrapper;

/// The time allows for the largest file on a slow link. ssh notices a dead link much sooner.
const BOUNDS: Bounds = Bounds { time: Duration::from_secs(600), bytes: LARGEST_FILE as usize + (1 << 20) };

/// The exit codes that the scripts give a meaning.
const NO_FILE: i32 = 4;
const TOO_LARGE: i32 = 5;
const CHANGED: i32 = 6;
const NO_WORKSPACE: i32 = 7;

/// BusyBox is often built without the first.
const CHECKSUM: &str = "checksum() { cksum 2>/dev/null || md5sum; }";

/// Prints a line with the checksum of the file `$1`, then the file, unless it has more than `$2` bytes.
const READ: &str = r#"[ -e "$1" ] || exit 4
[ -f "$1" ] || { echo 'it is not a regular file' >&2; exit 1; }
[ $(wc -c <"$1") -le "$2" ] || exit 5
checksum <"$1" && exec cat "$1""#;

/// Replaces `$1` with the `$2` bytes on stdin, if its checksum is still `$3`, and the workspace `$4` exists.
/// The length check keeps a dropped connection from leaving half a file. `mkdir` is the lock that every host has.
const WRITE: &str = r#"set -e; path=$1; [ -d "$4" ] || exit 7
if [ -L "$path" ]; then path=$(readlink -f "$path"); fi
mkdir -p "${path%/*}/"; new=${path%/*}/.peri-$$; lock=${path%/*}/.peri-lock
trap 'rm -f "$new"' EXIT; trap 'exit 1' HUP PIPE TERM
if [ -e "$path" ]; then : >>"$path"; cp -p "$path" "$new"; fi
cat >"$new"; [ $(wc -c <"$new") -eq "$2" ]
tries=0; until mkdir "$lock" 2>/dev/null; do
  tries=$((tries + 1)); [ $tries -lt 100 ] || { echo "$lock is in the way" >&2; exit 1; }; sleep 0.05 || sleep 1
done
trap 'rm -f "$new"; rmdir "$lock"' EXIT
[ "$(if [ -e "$path" ]; then checksum <"$path"; fi)" = "$3" ] || exit 6
if [ -n "$(find "$path" -prune -links +1 2>/dev/null)" ] || ! mv -f "$new" "$path"; then cat "$new" >"$path"; fi"#;

const FIND_UPWARDS: &str = r#"cd "${1%/*}/" || exit; name=${1##*/}; start=$PWD; found=
while :; do
  if [ -f "$name" ] && [ ! -L "$name" ]; then found="$PWD/$name
$found"; fi
  if [ -e .git ]; then printf %s "$found"; exit; fi
  [ ! . -ef .. ] && cd .. || break
done
printf %s "$found" | grep -Fx "$start/$name""#;

/// How a script ended, if not well.
struct Failure {
    code: Option<i32>,
    error: io::Error,
}

pub struct FarFiles<'a> {
    /// Turns the far side's arguments into what to start here.
    pub relay: Box<dyn Fn(Vec<String>) -> Invocation + Send + Sync + 'a>,
    /// The host or the container, for errors.
    pub place: &'a str,
    pub workspace: &'a str,
    pub scratch: &'a Scratch,
}

impl FarFiles<'_> {
    pub async fn read(&self, path: &str, limit: u64) -> io::Result<Vec<u8>> {
        Ok(self.read_with_checksum(path, limit).await?.1)
    }

    pub async fn replace(&self, replacement: Replacement) -> Result<(), ReplaceError> {
        let Replacement { path, expected, bytes, .. } = replacement;
        let checksum = match expected {
            None => String::new(),
            Some(expected) => match self.read_with_checksum(&path, LARGEST_FILE).await {
                Ok((checksum, present)) if Version::of(&present) == expected => checksum,
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
                _ => return Err(ReplaceError::Changed),
            },
        };
        let length = bytes.len().to_string();
        match self.run(WRITE, &[&path, &length, &checksum, self.workspace], bytes).await {
            Ok(_) => Ok(()),
            Err(Failure { code: Some(CHANGED), .. }) => Err(ReplaceError::Changed),
            Err(Failure { code: Some(NO_WORKSPACE), .. }) => {
                Err(ReplaceError::NoWorkspace(self.workspace.to_owned()))
            }
            Err(failure) => Err(failure.error.into()),
        }
    }

    pub async fn repository_files(&self, name: &str) -> Vec<String> {
        let listing = self
            .run(FIND_UPWARDS, &[&format!("{}/{name}", self.workspace.trim_end_matches('/'))], Vec::new())
            .await
            .unwrap_or_default();
        files::decode(&listing).lines().map(str::to_owned).collect()
    }

    async fn read_with_checksum(&self, path: &str, limit: u64) -> io::Result<(String, Vec<u8>)> {
        let mut output = match self.run(READ, &[path, &limit.to_string()], Vec::new()).await {
            Ok(output) => output,
            Err(Failure { code: Some(NO_FILE), .. }) => {
                return Err(io::Error::new(io::ErrorKind::NotFound, "there is no such file"));
            }
            Err(Failure { code: Some(TOO_LARGE), .. }) => return Err(files::too_large(limit)),
            Err(failure) => return Err(failure.error),
        };
        let contents = output.split_off(memchr::memchr(b'\n', &output).map_or(0, |end| end + 1));
        Ok((files::decode(&output).trim_end().to_owned(), contents))
    }

    /// Runs `script` on the far side, and returns its stdout.
    async fn run(&self, script: &str, args: &[&str], input: Vec<u8>) -> Result<Vec<u8>, Failure> {
        // A start-up file of the remote shell may print something first.
        const START: &str = "\x1eperi-file:";
        let not_run = |error: String| Failure { code: None, error: io::Error::other(error) };
        let words = wrapper::script(&format!("printf '{START}'\n{CHECKSUM}\n{script}"), args);
        let invocation = Invocation { io: Io::Duplex, ..(self.relay)(words) };
        let output = self.scratch.spawner().collect_with_input(&invocation, input, BOUNDS).await;
        let mut output = output.map_err(|error| not_run(error.to_string()))?;
        match (output.exit, memchr::memmem::find(&output.stdout, START.as_bytes())) {
            (Exit::Code(0), Some(start)) => Ok(output.stdout.split_off(start + START.len())),
            (exit, _) => {
                let message = format!("{} on {}", files::decode(&output.stderr).trim(), self.place);
                Err(Failure { code: exit.code(), error: io::Error::other(message) })
            }
        }
    }
}
