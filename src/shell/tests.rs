//! Discovery and invocation on described hosts.

use std::collections::HashMap;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;
use crate::process::{Invocation, Io};

/// Programs as `path` or `path -> target`, and the text of `/etc/shells`.
struct Described(HashMap<String, String>, &'static str);

impl Files for Described {
    fn program(&self, path: &str) -> Option<String> {
        self.0.get(&path.to_lowercase()).cloned()
    }

    fn text(&self, _: &str) -> Option<String> {
        Some(self.1.to_owned())
    }
}

pub fn host(os: Os, variables: &[(&str, &str)], programs: &[&str], etc_shells: &'static str) -> Host {
    let programs = programs.iter().map(|entry| entry.split_once(" -> ").unwrap_or((entry, entry)));
    let files = Described(
        programs.map(|(path, target)| (path.to_lowercase(), target.to_owned())).collect(),
        etc_shells,
    );
    Host::new(os, variables.iter().map(|(name, value)| ((*name).into(), (*value).into())), Box::new(files))
}

fn found(host: &Host) -> Vec<String> {
    discover(host).iter().map(|shell| format!("{}: {}", shell.name, shell.path)).collect()
}

fn debian() -> Host {
    let programs = [
        "/usr/bin/bash",
        "/bin/bash -> /usr/bin/bash",
        "/usr/bin/rbash -> /usr/bin/bash",
        "/usr/bin/dash",
        "/bin/dash -> /usr/bin/dash",
        "/usr/bin/sh -> /usr/bin/dash",
        "/bin/sh -> /usr/bin/dash",
        "/usr/bin/ksh -> /usr/bin/ksh93",
        "/usr/bin/ksh93",
        "/usr/bin/tmux",
        "./bash",
        "/bash",
    ];
    let listed = "# shells\n/bin/sh\n/usr/bin/tmux\n/usr/bin/rbash\n/usr/bin/ksh93\n/usr/bin/zsh\n";
    host(Os::Linux, &[("PATH", ".::/usr/bin:/bin"), ("SHELL", "/usr/bin/ksh")], &programs, listed)
}

#[test]
fn each_installation_is_listed_once_under_its_own_name() {
    assert_eq!(
        found(&debian()),
        ["Bash: /usr/bin/bash", "POSIX sh: /usr/bin/sh", "Dash: /usr/bin/dash", "Ksh: /usr/bin/ksh"]
    );
}

#[test]
fn ids_are_stable_and_the_same_by_any_route() {
    assert_eq!(at_path(&debian(), "/bin/bash").unwrap().id, discover(&debian())[0].id);
    assert_eq!(discover(&debian())[0].id, "bash-d9fce8");
}

#[test]
fn automatic_is_bash_then_sh_whatever_shell_says() {
    assert_eq!(automatic(&debian()).unwrap().path, "/usr/bin/bash");
    let alpine = host(Os::Linux, &[("SHELL", "/bin/zsh")], &["/bin/zsh", "/bin/sh -> /bin/busybox"], "");
    assert_eq!(automatic(&alpine).unwrap().path, "/bin/sh");
}

#[test]
fn inside_wsl_the_environment_is_local_and_labelled() {
    let wsl = host(Os::Linux, &[("WSL_DISTRO_NAME", "Ubuntu")], &["/bin/bash"], "");
    let shell = automatic(&wsl).unwrap();
    assert!(shell.is_local());
    assert_eq!(shell.describe(), "Bash (/bin/bash) on Linux (Ubuntu in WSL)");
}

#[test]
fn a_choice_is_an_id_a_path_or_an_unambiguous_name() {
    let mac = host(
        Os::Mac,
        &[("PATH", "/opt/my tools:/bin")],
        &["/opt/my tools/bash", "/bin/bash", "/bin/zsh", "/bin/sh"],
        "",
    );
    let shells = discover(&mac);
    let path_of = |which: &str| {
        find(&shells, unquote(which)).map(|shell| shell.path.as_str()).map_err(|error| error.to_string())
    };
    assert_eq!(path_of("ZSH"), Ok("/bin/zsh"));
    assert_eq!(path_of("posix sh"), Ok("/bin/sh"));
    assert_eq!(path_of("\"/opt/my tools/bash\""), Ok("/opt/my tools/bash"));
    assert_eq!(path_of(&shells[1].id.to_uppercase()), Ok("/bin/bash"));
    let ambiguous = path_of("bash").unwrap_err();
    assert!(
        ambiguous.contains(&shells[0].id) && ambiguous.contains(&shells[1].id) && !ambiguous.contains("zsh")
    );
    assert!(path_of("nu").unwrap_err().contains("/bin/zsh"));
}

const PWSH: &str = r"C:\Program Files\PowerShell\7\pwsh.exe";
const POWERSHELL: &str = r"C:\Windows\System32\WindowsPowerShell\v1.0\powershell.exe";
const GIT_BASH: &str = r"C:\Program Files\Git\bin\bash.exe";
const CMD: &str = r"C:\Windows\System32\cmd.exe";

pub fn windows(programs: &[&str]) -> Host {
    let path = r#"C:\WINDOWS\system32;C:\Windows\Sysnative;.;C:\Users\u\AppData\Local\Microsoft\WindowsApps\;"C:\Program Files\Git\usr\bin";C:\msys64\usr\bin;D:\Tools\cmd"#;
    let launchers = [
        r"C:\Windows\System32\bash.exe",
        r"C:\Windows\Sysnative\bash.exe",
        r"C:\Users\u\AppData\Local\Microsoft\WindowsApps\bash.exe",
    ];
    host(
        Os::Windows,
        &[("Path", path), ("PROGRAMFILES", r"C:\Program Files"), ("SystemRoot", r"C:\Windows")],
        &[programs, &launchers].concat(),
        "",
    )
}

#[test]
fn windows_has_native_shells_and_no_wsl_launcher() {
    let others = [
        r"C:\Program Files\Git\usr\bin\bash.exe",
        r"C:\msys64\usr\bin\zsh.exe",
        r"D:\Tools\cmd\git.exe",
        r"D:\Tools\bin\bash.exe",
    ];
    assert_eq!(
        found(&windows(&[&[PWSH, POWERSHELL, GIT_BASH, CMD], &others[..]].concat())),
        [
            format!("Git Bash: {GIT_BASH}"),
            r"Git Bash: D:\Tools\bin\bash.exe".into(),
            r"Zsh: C:\msys64\usr\bin\zsh.exe".into(),
            format!("PowerShell: {PWSH}"),
            format!("Windows PowerShell: {POWERSHELL}"),
            r"Command Prompt: C:\WINDOWS\system32\cmd.exe".into(),
        ]
    );
}

#[test]
fn automatic_on_windows_prefers_powershell() {
    let order = [PWSH, POWERSHELL, GIT_BASH, CMD];
    for first in 0..order.len() {
        assert!(automatic(&windows(&order[first..])).unwrap().path.eq_ignore_ascii_case(order[first]));
    }
    assert_eq!(automatic(&windows(&[])), None);
}

pub fn request<'a>(command: &'a str, folder: &'a str, mode: Mode) -> Request<'a> {
    Request { command, folder, mode, variables: Vec::new(), scratch: Path::new("it's") }
}

fn on_windows(path: &str, command: &str, mode: Mode) -> Result<Invocation, InvokeError> {
    invocation(&at_path(&windows(&[path]), path).unwrap(), request(command, r"C:\work", mode))
}

#[test]
fn posix_shells_get_the_command_as_it_is() {
    let bash = automatic(&debian()).unwrap();
    assert_eq!(
        invocation(&bash, request("echo 'a' \"$b\"", "/w", Mode::Foreground)).unwrap().args,
        ["-c", "echo 'a' \"$b\""]
    );
    assert_eq!(arguments(&bash, "-x", Mode::Foreground), ["-c", "--", "-x"]);
}

#[test]
fn cmd_and_git_bash_are_quoted_by_their_own_rules() {
    let cmd = on_windows(CMD, r#"echo "a b" & dir"#, Mode::Background).unwrap();
    assert_eq!(
        (cmd.args.join(" "), cmd.raw_tail.unwrap(), cmd.io),
        ("/d /s /c".into(), r#""echo "a b" & dir""#.into(), Io::TwoPipes)
    );
    assert!(matches!(on_windows(CMD, "a\nb", Mode::Foreground), Err(InvokeError::SeveralLines)));
    let bash = on_windows(GIT_BASH, r#"echo "a\\b" *"#, Mode::Foreground).unwrap();
    assert_eq!((bash.args.join(" "), bash.raw_tail.unwrap()), ("-c".into(), r#""echo \"a\\\\b\" *""#.into()));
    assert!(matches!(
        on_windows(GIT_BASH, &"x".repeat(8200), Mode::Foreground),
        Err(InvokeError::TooLong { .. })
    ));
}

#[test]
fn powershell_is_interactive_only_with_a_terminal() {
    assert_eq!(
        on_windows(PWSH, "x", Mode::Foreground).unwrap().args[..3],
        ["-NoProfile", "-NonInteractive", "-Command"]
    );
    let terminal = Mode::Terminal { size: Default::default(), attended: false };
    assert_eq!(on_windows(PWSH, "x", terminal).unwrap().args[..2], ["-NoProfile", "-Command"]);
}

#[test]
fn a_powershell_job_travels_encoded_with_its_header_first() {
    let job = on_windows(PWSH, "using namespace System.IO\nparam($n = ')') \"é\"", Mode::Background).unwrap();
    let launcher = job.args.last().unwrap();
    assert!(
        launcher.contains("-RedirectStandardOutput 'it''s")
            && launcher.ends_with("$null = $p.Handle; $p.WaitForExit(); exit $p.ExitCode")
    );
    let encoded = launcher.split_once("'-EncodedCommand', '").unwrap().1.split_once('\'').unwrap().0;
    let bytes = BASE64_STANDARD.decode(encoded).unwrap();
    let script = encoding_rs::UTF_16LE.decode(&bytes).0;
    assert!(
        script.starts_with("using namespace System.IO\nparam($n = ')'); if ($env:PERI_FOLDER"),
        "{script}"
    );
    assert!(script.contains(" \"é\"\n") && matches!(job.io, Io::Files(_)));
}

#[test]
fn windows_powershell_gets_its_own_modules_and_no_script_that_could_stray() {
    let unsets_modules =
        |path| on_windows(path, "x", Mode::Foreground).unwrap().env.contains(&("PSModulePath".into(), None));
    assert_eq!([POWERSHELL, CMD, PWSH].map(unsets_modules), [true, true, false]);
    let shell = at_path(&windows(&[POWERSHELL]), POWERSHELL).unwrap();
    assert!(shell.advice().contains("npm.cmd"));
    let refusal = invocation(&shell, request("end { rm x }", r"C:\app\[id]", Mode::Foreground));
    assert!(matches!(refusal, Err(InvokeError::PatternInFolder(_))));
}
