//! A description of the machine, so that the rules for every OS can be tested on any.

use std::collections::BTreeMap;
use std::path::Path;

use super::exports::Changes;
use crate::protocol::{Environment, Os};

/// The file system as shell discovery sees it, so that tests can supply their own.
pub trait Files: Send + Sync {
    /// Resolves the links in `path`. `None` unless `path` is an executable file.
    fn program(&self, path: &str) -> Option<String>;
    /// Reads a small text file. `None` on any error.
    fn text(&self, path: &str) -> Option<String>;
}

/// A machine's OS, environment variables and files.
pub struct Host {
    pub os: Os,
    variables: BTreeMap<String, String>,
    pub files: Box<dyn Files>,
}

struct Disk;

impl Files for Disk {
    fn program(&self, path: &str) -> Option<String> {
        // Nearly every candidate is missing, and one `lstat` is the cheapest way to rule a candidate out.
        Path::new(path).symlink_metadata().ok()?;
        let found = which::which(path).ok()?;
        // A Windows app alias runs, but has no target that can be read.
        dunce::canonicalize(&found).unwrap_or(found).into_os_string().into_string().ok()
    }

    fn text(&self, path: &str) -> Option<String> {
        crate::files::read(Path::new(path), 1 << 20).ok().map(|bytes| crate::files::decode(&bytes))
    }
}

impl Host {
    pub fn current() -> Self {
        let os = match std::env::consts::OS {
            "windows" => Os::Windows,
            "macos" => Os::Mac,
            _ => Os::Linux,
        };
        let variables = std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()));
        Self::new(os, variables, Box::new(Disk))
    }

    pub fn new(os: Os, variables: impl IntoIterator<Item = (String, String)>, files: Box<dyn Files>) -> Self {
        let mut host = Self { os, variables: BTreeMap::new(), files };
        host.variables = variables.into_iter().map(|(name, value)| (host.fold_case(&name), value)).collect();
        host
    }

    /// This machine with some variables changed.
    pub(super) fn with_changes(&self, changes: &Changes) -> Self {
        let changed = changes.iter().map(|(name, value)| (name.clone(), value.clone().unwrap_or_default()));
        Self::new(self.os, self.variables.clone().into_iter().chain(changed), Box::new(Disk))
    }

    pub fn is_windows(&self) -> bool {
        self.os == Os::Windows
    }

    /// Returns a variable's value, treating an empty value as unset.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(&self.fold_case(name)).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Normalises a path or a variable's name for comparison: Windows ignores letter case in both.
    pub fn fold_case(&self, text: &str) -> String {
        if self.is_windows() { text.to_lowercase() } else { text.to_owned() }
    }

    pub fn is_absolute(&self, path: &str) -> bool {
        match path.as_bytes() {
            [b'\\', b'\\', ..] => self.is_windows(),
            [drive, b':', b'\\' | b'/', ..] => self.is_windows() && drive.is_ascii_alphabetic(),
            [b'/', ..] => !self.is_windows(),
            _ => false,
        }
    }

    /// Yields the absolute entries of PATH. A relative entry would find programs in whatever repository is
    /// open.
    pub fn path_folders(&self) -> impl Iterator<Item = &str> {
        let entries =
            self.variable("PATH").unwrap_or_default().split(if self.is_windows() { ';' } else { ':' });
        entries.map(|entry| entry.trim_matches('"')).filter(|entry| self.is_absolute(entry))
    }

    /// Returns the path that `program` would have in `folder`, without checking that the file exists.
    pub fn program_in(&self, folder: &str, program: &str) -> String {
        if self.is_windows() {
            format!("{}\\{program}.exe", folder.trim_end_matches(['\\', '/']))
        } else {
            format!("{}/{program}", folder.trim_end_matches('/'))
        }
    }

    pub fn find_on_path(&self, program: &str) -> Option<String> {
        self.path_folders()
            .map(|folder| self.program_in(folder, program))
            .find(|path| self.files.program(path).is_some())
    }

    /// Like `find_on_path`, for a program that peri runs unasked. Commands in the sandbox can write `workspace`, which a
    /// virtual environment puts on PATH.
    pub fn find_outside(&self, program: &str, workspace: &Path) -> Option<String> {
        let is_outside = |path: &Path| {
            workspace.parent().is_none() || !crate::files::resolve_links(path).starts_with(workspace)
        };
        self.path_folders().find_map(|folder| {
            let path = self.program_in(folder, program);
            let real = self.files.program(&path)?;
            // A link in the workspace could be made to lead elsewhere.
            let links =
                Path::new(&path).ancestors().filter(|step| step.is_symlink()).filter_map(Path::parent);
            let is_safe = links.chain([real.as_ref()]).all(is_outside);
            is_safe.then_some(path)
        })
    }

    pub fn environment(&self) -> Environment {
        let label = match (self.os, self.variable("WSL_DISTRO_NAME")) {
            (Os::Linux, Some(distribution)) => format!("Linux ({distribution} in WSL)"),
            (Os::Linux, None) => "Linux".into(),
            (Os::Mac, _) => "macOS".into(),
            (Os::Windows, _) => "Windows".into(),
        };
        Environment::Local { os: self.os, label }
    }
}
