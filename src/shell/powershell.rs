//! The lines that PowerShell needs around a command to report its true result.

use std::io::Write;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Family, InvokeError, Mode, Shell, Variables, parse_powershell};
use crate::files;
use crate::process::{Invocation, Io};

/// The console width that PowerShell is given, since tables are cut at that width.
const COLUMNS: u16 = 4096;

const PATTERN_CHARACTERS: [char; 3] = ['[', ']', '`'];

/// Silences progress bars and selects UTF-8. Has no newline, so that line numbers in errors stay right.
const PROLOGUE: &str = "$ProgressPreference = 'SilentlyContinue'; try { $OutputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new($false) } catch { }; ";

/// Windows PowerShell takes the brackets in a folder's name for a pattern, and then starts in its own folder without a word.
const RETURN: &str = "if ($env:PERI_FOLDER -and $PWD.ProviderPath -ne $env:PERI_FOLDER) { try { Set-Location -LiteralPath $env:PERI_FOLDER -ErrorAction Stop; [Environment]::CurrentDirectory = $env:PERI_FOLDER } catch { Write-Error $_; exit 126 } }; $env:PERI_FOLDER = $null; ";

/// Passes on the exit code. `exit` would drop a table that is still being formatted, and `-Command` alone
/// turns every failure into 1. Windows PowerShell also counts a redirected line of a program's stderr as a failure.
const EPILOGUE: &str = "\n\n; if (-not $?) { $Host.SetShouldExit($(if ($LASTEXITCODE) { $LASTEXITCODE } elseif ($Error.Count -and $Error[0].FullyQualifiedErrorId -like 'NativeCommandError*') { 0 } else { 1 })) }";

/// Returns PowerShell's arguments. The last is `command`, between the prologue and the epilogue.
pub fn arguments(command: &str, mode: Mode) -> Vec<String> {
    let interactivity = (!mode.has_terminal()).then_some("-NonInteractive");
    let flags = ["-NoProfile"].into_iter().chain(interactivity).chain(["-Command"]);
    flags.map(str::to_owned).chain([script(command, mode)]).collect()
}

fn script(command: &str, mode: Mode) -> String {
    let (header, body) = command.split_at(header_length(command));
    if has_named_blocks(body) {
        return command.to_owned();
    }
    let separator = if header.is_empty() { "" } else { "; " };
    let widen = if mode.has_terminal() {
        String::new()
    } else {
        format!(
            "if ($env:OS) {{ try {{ $Host.UI.RawUI.BufferSize = @{{ Width = {COLUMNS}; Height = 300 }} }} catch {{ }} }}; "
        )
    };
    format!("{header}{separator}{RETURN}{PROLOGUE}{widen}{body}{EPILOGUE}")
}

/// The variable to remove on Windows. What PowerShell 7 leaves there makes Windows PowerShell load the wrong cmdlets.
/// Without it, each finds its own.
pub fn own_modules(shell: &Shell) -> Option<(String, Option<std::ffi::OsString>)> {
    (shell.family != Family::PowerShell).then(|| ("PSModulePath".into(), None))
}

/// Whether `command` is sure to run in `folder` on Windows. A script of named blocks has no room for `RETURN`.
pub fn can_stay_in(folder: &str, command: &str) -> bool {
    !folder.contains(PATTERN_CHARACTERS) || !has_named_blocks(&command[header_length(command)..])
}

/// No statement may stand beside a named block.
fn has_named_blocks(body: &str) -> bool {
    let first_word = skip_blanks(body).split(['{']).next().unwrap_or_default().trim().to_lowercase();
    ["begin", "process", "end", "dynamicparam"].contains(&first_word.as_str())
}

/// Runs two statements around `command`, and keeps its exit code.
pub fn between(before: &str, command: &str, after: &str) -> String {
    let (header, body) = command.split_at(header_length(command));
    if has_named_blocks(body) {
        return command.to_owned();
    }
    let separator = if header.is_empty() { "" } else { "; " };
    format!("{header}{separator}{before}; {body}{EPILOGUE}; {after}")
}

/// The length of the `using` statements and `param` block, which must stay first.
fn header_length(command: &str) -> usize {
    let starts_with =
        |text: &str, word: &str| text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    let mut after_header = command;
    let mut rest = skip_blanks(command);
    while starts_with(rest, "using ") || starts_with(rest, "using\t") {
        // A module's name may be a table that has semicolons of its own.
        let table =
            rest.lines().next().filter(|line| line.contains("@{")).and_then(|_| rest.find('}')).unwrap_or(0);
        after_header = rest[table..].find([';', '\r', '\n', '#']).map_or("", |end| &rest[table + end..]);
        rest = skip_blanks(after_header);
    }
    if (starts_with(rest, "param") || rest.starts_with('['))
        && let Some(tree) = parse_powershell(rest)
        && let Some(block) = tree.root_node().child(0).filter(|node| node.kind() == "param_block")
    {
        after_header = &rest[block.end_byte()..];
    }
    command.len() - after_header.len()
}

/// Skips white space, semicolons and comments.
fn skip_blanks(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(|c: char| c.is_whitespace() || c == ';');
        let end = match text.as_bytes() {
            [b'<', b'#', ..] => "#>",
            [b'#', ..] => "\n",
            _ => return text,
        };
        text = text.split_once(end).map_or("", |(_, rest)| rest);
    }
}

/// On Unix, PowerShell takes its width from terminfo, and prints empty tables when that has none.
/// Writes a very wide `dumb` entry under `scratch`, and returns the variables that select that entry.
pub fn wide_terminal(scratch: &Path) -> Result<Variables, InvokeError> {
    let database = scratch.join("terminfo");
    // The magic number and the sizes of five sections, then the name and the one number, `cols`.
    let header = [0o432, 6, 0, 1, 0, 0].map(u16::to_le_bytes).concat();
    let entry = [&header[..], b"dumb\0\0", &COLUMNS.to_le_bytes()].concat();
    // macOS names the folder by the hex code of the first letter.
    for path in
        ["d/dumb", "64/dumb"].map(|name| database.join(name)).into_iter().filter(|path| !path.exists())
    {
        files::create(&path)
            .and_then(|mut file| file.write_all(&entry))
            .map_err(|source| InvokeError::Scratch { path, source })?;
    }
    Ok(vec![("TERM".into(), Some("dumb".into())), ("TERMINFO".into(), Some(database.into()))])
}

/// The most base64 that fits on a Windows command line beside the launcher.
const LONGEST_ENCODED: usize = 30_000;

/// Turns `invocation` into a launcher that runs the command in a second PowerShell, with stdout and stderr in
/// two files under `scratch`, and exits with the command's code.
pub fn launch_through_start_process(
    invocation: &mut Invocation,
    command: &str,
    scratch: &Path,
) -> Result<(), InvokeError> {
    let utf16: Vec<u8> =
        script(command, Mode::Background).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let encoded = BASE64_STANDARD.encode(utf16);
    if encoded.len() > LONGEST_ENCODED {
        return Err(InvokeError::TooLong { shell: "a PowerShell job".into(), limit: LONGEST_ENCODED / 3 });
    }
    let name = fastrand::u64(..);
    let logs = ["out", "err"].map(|stream| scratch.join(format!("{name:x}.{stream}.raw")));
    // PowerShell counts typographic apostrophes as quotes too.
    let quoted = |path: &Path| {
        let doubled = |c| std::iter::repeat_n(c, if "'‘’‚‛".contains(c) { 2 } else { 1 });
        format!("'{}'", path.to_string_lossy().chars().flat_map(doubled).collect::<String>())
    };
    // `Start-Process` fails in a folder with brackets, so the job starts elsewhere and finds its own way back.
    let leave = if invocation.folder.to_string_lossy().contains(PATTERN_CHARACTERS) {
        "Set-Location $PSHOME; "
    } else {
        ""
    };
    // Unless the handle is cached before the wait, the exit code is lost.
    let launcher = format!(
        "$ErrorActionPreference = 'Stop'; {leave}$p = Start-Process -FilePath {} -ArgumentList '-NoProfile', '-NonInteractive', '-EncodedCommand', '{encoded}' \
         -RedirectStandardOutput {} -RedirectStandardError {} -NoNewWindow -PassThru; $null = $p.Handle; $p.WaitForExit(); exit $p.ExitCode",
        quoted(&invocation.program),
        quoted(&logs[0]),
        quoted(&logs[1]),
    );
    invocation.args.pop();
    invocation.args.push(launcher);
    invocation.io = Io::Files(logs);
    Ok(())
}
