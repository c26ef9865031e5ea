//! A relay that stays open for as long as peri runs: ssh's shared connection, or a container's keeper.
//!
//! It cannot start as other programs do, under the watchdog, because it has to prompt on peri's terminal or to clean up
//! after peri's death. It needs no watchdog: it ends when its stdin closes.

use std::io;
use std::process::{ExitStatus, Stdio};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::files;

/// The far side's greeting ends with a line that starts so, and goes on with fields between tabs.
const LAST_LINE: &str = "peri-host\t";

pub struct Greeting<const N: usize> {
    pub child: Child,
    /// What came before the last line.
    pub text: String,
    pub fields: [String; N],
}

/// The relay has ended without a greeting.
pub struct Refusal {
    pub status: ExitStatus,
    pub message: String,
}

/// Keeps the Ctrl-C that interrupts a turn from ending the relay, and every job with it.
pub fn detach(command: &mut Command) {
    #[cfg(unix)]
    command.process_group(0);
    #[cfg(windows)]
    command.creation_flags(windows_sys::Win32::System::Threading::CREATE_NO_WINDOW);
}

pub async fn open<const N: usize>(
    command: &mut Command,
    hidden_variables: &[String],
) -> io::Result<Result<Greeting<N>, Refusal>> {
    for name in hidden_variables {
        command.env_remove(name);
    }
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (stdout, mut stderr) =
        child.stdout.take().zip(child.stderr.take()).ok_or_else(|| io::Error::other("it has no pipes"))?;
    let complaints = tokio::spawn(async move {
        let mut start = Vec::new();
        (&mut stderr).take(4096).read_to_end(&mut start).await?;
        tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await.map(|_| start)
    });
    let (mut lines, mut text) = (BufReader::new(stdout.take(1 << 20)).split(b'\n'), String::new());
    while let Some(line) = lines.next_segment().await? {
        let line = String::from_utf8_lossy(&line);
        let fields = line.strip_prefix(LAST_LINE).map(|rest| rest.splitn(N, '\t').map(str::to_owned));
        if let Some(Ok(fields)) = fields.map(|fields| fields.collect::<Vec<_>>().try_into()) {
            return Ok(Ok(Greeting { child, text, fields }));
        }
        text += &format!("{line}\n");
    }
    let status = child.wait().await?;
    // Docker prints some of its errors on stdout.
    let said = [files::decode(&complaints.await??), text].into_iter().find(|said| !said.trim().is_empty());
    let message = said.map_or_else(|| format!("it ended with {status}"), |said| said.trim().to_owned());
    Ok(Err(Refusal { status, message }))
}
