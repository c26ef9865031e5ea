//! Stands in for `wsl.exe`, following its rules for arguments, encodings and failures.
//!
//! `--exec` is passed to `wsl_linux_side.py`, which runs it in real Linux. As with WSL, killing this
//! program does not end what it started there.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};

const DISTRIBUTIONS: [&str; 3] = ["Ubuntu", "A b", "Дебиан"];
/// As `scripts/wine-test` registers it.
const ID_OF_A_B: &str = "{00000000-0000-0000-0000-0000000000ab}";

/// Its own text is UTF-16 unless `WSL_UTF8` is exactly 1.
fn say(text: &str) -> io::Result<()> {
    let text = text.replace('\n', "\r\n");
    let is_utf8 = std::env::var("WSL_UTF8").is_ok_and(|value| value == "1");
    let bytes: Vec<u8> =
        if is_utf8 { text.into() } else { text.encode_utf16().flat_map(u16::to_le_bytes).collect() };
    io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush())
}

fn main() -> io::Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    if let Ok(path) = std::env::var("WSL_STAND_IN_LOG") {
        let shown: Vec<_> = args.iter().take_while(|arg| *arg != "-c").map(String::as_str).collect();
        writeln!(std::fs::File::options().append(true).create(true).open(path)?, "{}", shown.join("|"))?;
    }
    let code = match (
        std::env::var("WSL_STAND_IN").as_deref(),
        &args.iter().map(String::as_str).collect::<Vec<_>>()[..],
    ) {
        (Ok("hang"), _) => loop {
            std::thread::park();
        },
        (Ok("fail"), _) => say("The service is not running.\n").map(|()| -1)?,
        (_, args) if args.contains(&"") => say("The parameter is incorrect.\n").map(|()| -1)?,
        (_, ["--list", "--quiet"]) => say(&(DISTRIBUTIONS.join("\n") + "\n")).map(|()| 0)?,
        // A name with a space arrives in quotes, which it does not remove.
        (_, ["--distribution", name, ..]) if name.contains(' ') || !DISTRIBUTIONS.contains(name) => {
            say("There is no distribution with the supplied name.\n").map(|()| -1)?
        }
        (_, ["--distribution-id", id, ..]) if *id != ID_OF_A_B => {
            say("There is no such ID.\n").map(|()| -1)?
        }
        (_, ["--distribution" | "--distribution-id", _, "--cd", folder, "--exec", command @ ..]) => {
            relay(folder, command)?
        }
        (_, ["--distribution" | "--distribution-id", _, "--exec", command @ ..]) => relay("", command)?,
        _ => say("Invalid command line argument.\n").map(|()| -1)?,
    };
    std::process::exit(code)
}

/// Sends a line of JSON, then stdin. Receives frames of a stream's number, a length and bytes; stream 0 is the exit code.
fn relay(folder: &str, command: &[&str]) -> io::Result<i32> {
    let mut linux = TcpStream::connect(std::env::var("PERI_TEST_WSL").map_err(io::Error::other)?)?;
    writeln!(linux, "{}", serde_json::json!({"folder": folder, "command": command}))?;
    let mut input = linux.try_clone()?;
    std::thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut input);
        input.shutdown(Shutdown::Write)
    });
    loop {
        let mut head = [0; 3];
        linux.read_exact(&mut head)?;
        let length = u16::from_be_bytes([head[1], head[2]]);
        let mut body = (&linux).take(length.into());
        match head[0] {
            0 => return Ok(length.into()),
            1 => io::copy(&mut body, &mut io::stdout()).and_then(|_| io::stdout().flush())?,
            _ => io::copy(&mut body, &mut io::stderr()).map(drop)?,
        }
    }
}
