//! The real binary in a scratch folder with a scratch home, and the ways to drive it.

#[cfg(unix)]
mod acp;
mod model;
pub mod podman;
mod script;
pub mod sshd;
pub mod strict;
pub mod terminal;
pub mod wire;

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub use model::{Model, Request, Rules, Step, background, call, raw, run, say, task};
#[cfg(unix)]
pub use {acp::Acp, model::calls, script::Script};

pub const PERI: &str = env!("CARGO_BIN_EXE_peri");
/// How long anything may take before the test fails. Nothing waits this long when all is well.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Scene {
    _root: tempfile::TempDir,
    ports: Vec<std::sync::Arc<model::OpenPort>>,
    pub root: PathBuf,
    pub work: PathBuf,
    pub variables: Vec<(String, String)>,
    pub flags: Vec<String>,
}

pub struct Finished {
    pub stdout: String,
    pub stderr: String,
    pub code: Option<i32>,
}

impl Scene {
    pub fn new() -> Self {
        let temporary = tempfile::Builder::new().prefix("test").tempdir().unwrap();
        let root = dunce::canonicalize(temporary.path()).unwrap();
        let [home, tmp, work] = ["home", "tmp", "work"].map(|name| {
            std::fs::create_dir(root.join(name)).unwrap();
            root.join(name).display().to_string()
        });
        let mut scene = Self {
            _root: temporary,
            ports: Vec::new(),
            root,
            work: work.into(),
            variables: Vec::new(),
            flags: Vec::new(),
        };
        for name in ["PATH", "SystemRoot", "ComSpec", "PATHEXT", "ProgramFiles", "OS", "PERI_TEST_WSL"] {
            scene.variables.extend(std::env::var(name).ok().map(|value| (name.to_owned(), value)));
        }
        let config = format!("{home}/.config");
        let places = [
            ("HOME", &home),
            ("USERPROFILE", &home),
            ("APPDATA", &config),
            ("LOCALAPPDATA", &config),
            ("TMPDIR", &tmp),
            ("TMP", &tmp),
        ];
        let fixed = [
            ("LANG", "C.UTF-8"),
            ("TERM", "xterm-256color"),
            ("POWERSHELL_TELEMETRY_OPTOUT", "1"),
            ("POWERSHELL_UPDATECHECK", "Off"),
        ];
        places
            .map(|(name, value)| (name, value.as_str()))
            .into_iter()
            .chain(fixed)
            .fold(scene, |scene, (name, value)| scene.env(name, value))
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|&flag| flag.to_owned()));
        self
    }

    pub fn with_model(mut self, model: &Model) -> Self {
        self.ports.push(model.port.clone());
        self.flags(&["--model", "compat/mock", "--base-url", &model.url])
    }

    /// With a model whose commands run outside the sandbox, and ask unless they only read.
    pub fn asking(model: &Model) -> Self {
        Self::new().with_model(model).flags(&["--set", "approve=ask"])
    }

    /// With a model whose commands need no approval.
    pub fn trusting(model: &Model) -> Self {
        Self::new().with_model(model).flags(&["--approve", "all"])
    }

    #[cfg(unix)]
    pub fn path_first(self, folder: &std::path::Path) -> Self {
        let inherited = std::env::var_os("PATH").unwrap();
        let path =
            std::env::join_paths([folder.to_owned()].into_iter().chain(std::env::split_paths(&inherited)))
                .unwrap();
        self.env("PATH", path.to_str().unwrap())
    }

    /// `path` is relative to the workspace.
    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.work.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    #[cfg(unix)]
    pub fn write_program(&self, path: &str, body: &str) -> PathBuf {
        // Written by another process: a descriptor of ours could leak into a parallel test's child and make the file busy.
        let text = self.write(&format!("{path}.txt"), format!("#!/bin/sh\n{body}\n"));
        let program = text.with_extension("");
        assert!(Command::new("install").arg(&text).arg(&program).status().unwrap().success());
        program
    }

    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.work.join(path)).unwrap()
    }

    pub fn exists(&self, path: &str) -> bool {
        self.work.join(path).exists()
    }

    pub fn user_settings(&self, contents: impl AsRef<[u8]>) -> PathBuf {
        self.write("../home/.config/periwinkle/settings.toml", contents)
    }

    /// Every file under a folder of the scene.
    pub fn files(&self, folder: &str) -> Vec<PathBuf> {
        let entries =
            ignore::WalkBuilder::new(self.root.join(folder)).standard_filters(false).build().flatten();
        entries.filter(|entry| entry.path().is_file()).map(ignore::DirEntry::into_path).collect()
    }

    /// Everything that peri has saved or logged.
    #[cfg(unix)]
    pub fn stored_text(&self) -> String {
        let files = [self.files("home"), self.files("tmp")].concat();
        // A checkpoint holds the workspace's files as they are.
        files
            .iter()
            .filter(|path| !path.iter().any(|part| part == "checkpoints-1"))
            .map(|path| String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned())
            .collect()
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.variables.iter().cloned()).current_dir(&self.work);
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(PERI);
        command
            .args(args)
            .args(&self.flags)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn peri(&self, args: &[&str], stdin: impl AsRef<[u8]>) -> Finished {
        let mut child = self.command(args).spawn().unwrap();
        let (mut input, bytes) = (child.stdin.take().unwrap(), stdin.as_ref().to_vec());
        std::thread::spawn(move || input.write_all(&bytes));
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Finished { stdout, stderr, code: output.status.code() }
    }

    /// One turn, which must succeed.
    pub fn exec(&self) -> Finished {
        let finished = self.peri(&["exec", "go"], "");
        assert_eq!(finished.code, Some(0), "{}", finished.stderr);
        finished
    }

    /// What the line interface prints for a script.
    pub fn plain(&self, script: &str) -> String {
        let finished = self.peri(&["--plain"], script);
        assert_eq!(finished.stderr, "");
        finished.stdout
    }

    /// Sets the scene with a POSIX script.
    #[cfg(unix)]
    pub fn sh(&self, script: &str) -> String {
        let identity = ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"]
            .map(|name| (name, "test"));
        let output = self.program("/bin/sh").args(["-ec", script]).envs(identity).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The process ID that a command has written, or is about to write, to `file`.
    #[cfg(unix)]
    pub fn pid(&self, file: &str) -> u32 {
        let read =
            || std::fs::read_to_string(self.work.join(file)).ok()?.strip_suffix('\n')?.trim().parse().ok();
        eventually(file, PATIENCE, || read().is_some());
        read().unwrap()
    }
}

/// The results that the model gets for `steps`, with approvals off.
pub fn results_of(flags: &[&str], steps: impl IntoIterator<Item = Step>) -> Vec<String> {
    let model = Model::start(steps);
    Scene::trusting(&model).flags(flags).exec();
    model.results()
}

/// For changes that raise no event that a test could wait on, such as the end of another's process.
#[track_caller]
pub fn eventually(what: &str, limit: Duration, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < limit, "still waiting for: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[cfg(unix)]
pub fn is_alive(pid: u32) -> bool {
    if cfg!(target_os = "linux") {
        return std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "));
    }
    rustix::process::test_kill_process(rustix::process::Pid::from_raw(pid as i32).unwrap()).is_ok()
}

#[cfg(unix)]
pub fn signal(pid: u32, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// Runs a program from npm with the newest Node.js on PATH, since the system's may be too old for it.
#[cfg(unix)]
pub fn node_program(scene: &Scene, name: &str) -> Command {
    let version = |node: &PathBuf| Command::new(node).arg("--version").output().unwrap().stdout;
    let mut command =
        scene.program(which::which_all("node").unwrap().max_by_key(version).unwrap().to_str().unwrap());
    command.arg(which::which(name).unwrap());
    command
}

/// The last job ID in `text`.
pub fn job_id(text: &str) -> Option<&str> {
    text.rmatch_indices("job_").find_map(|(at, _)| {
        text.get(at..at + 10).filter(|id| id[4..].bytes().all(|byte| byte.is_ascii_hexdigit()))
    })
}

/// Asserts that a text contains each needle, and none of those after a `!`.
macro_rules! has {
    ($text:expr $(, $needle:expr)* $(; ! $($absent:expr),+)?) => {{
        let text: &str = &$text;
        $(assert!(text.contains(&*$needle), "{:?} is missing from:\n{text}", $needle);)*
        $($(assert!(!text.contains(&*$absent), "{:?} should not be in:\n{text}", $absent);)+)?
    }};
}
pub(crate) use has;
