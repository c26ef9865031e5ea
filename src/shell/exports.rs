//! The variables that the user's own commands have exported. They last as long as the runtime, and are never saved.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Host, Variables};
use crate::files;

pub(super) const SAVE_FLAG: &str = "--save-variables";
const LARGEST_LISTING: u64 = 16 << 20;
/// These describe one process, or would change what a command means after it has been judged.
const TRANSIENT: &[&str] =
    &["_", "SHLVL", "PWD", "OLDPWD", "PS1", "HOME", "BASH_ENV", "ZDOTDIR", "COLUMNS", "LINES"];
const TRANSIENT_PREFIXES: &[&str] = &["PERI_", "BASH_FUNC_", "="];
const VIRTUAL_ENV: &str = "VIRTUAL_ENV";
/// What a Python environment's `activate` exports, besides `PATH`. Only some shells' versions export the last.
const ACTIVATED: &[&str] = &[VIRTUAL_ENV, "VIRTUAL_ENV_PROMPT", "_OLD_VIRTUAL_PATH"];

/// A variable's new value, or `None` if it was removed.
pub type Changes = BTreeMap<String, Option<String>>;
type Listing = BTreeMap<String, String>;

pub struct Exports {
    launched: Arc<Host>,
    live: Mutex<(Changes, Arc<Host>)>,
}

impl Exports {
    pub fn new(launched: Arc<Host>) -> Self {
        Self { live: Mutex::new((Changes::new(), launched.clone())), launched }
    }

    /// The machine as local commands see it now.
    pub fn host(&self) -> Arc<Host> {
        self.live.lock().1.clone()
    }

    pub fn changes(&self) -> Changes {
        self.live.lock().0.clone()
    }

    pub fn variables(&self) -> Variables {
        as_variables(&self.live.lock().0)
    }

    pub fn add(&self, changes: Changes) {
        let (all, host) = &mut *self.live.lock();
        let left = host.variable(VIRTUAL_ENV).map(str::to_owned);
        all.extend(changes);
        *host = Arc::new(self.launched.with_changes(all));
        // A Python environment's scripts leave the one before by a variable that is not exported, and so has not lasted.
        if let Some(left) = left.filter(|left| host.variable(VIRTUAL_ENV) != Some(left)) {
            let programs = Path::new(&left).join(if cfg!(windows) { "Scripts" } else { "bin" });
            let others = host.variable("PATH").into_iter().flat_map(std::env::split_paths);
            let path = std::env::join_paths(others.filter(|folder| *folder != programs));
            if let Ok(Ok(path)) = path.map(std::ffi::OsString::into_string) {
                all.retain(|name, _| host.fold_case(name) != host.fold_case("PATH"));
                all.insert("PATH".into(), Some(path));
                *host = Arc::new(self.launched.with_changes(all));
            }
        }
    }

    /// Does what a Python environment's `deactivate` would. Returns false if no such environment is active.
    pub fn leave_virtual_environment(&self) -> bool {
        let host = self.host();
        let is_active = host.variable(VIRTUAL_ENV).is_some();
        if is_active {
            let set = ACTIVATED.iter().filter(|name| host.variable(name).is_some());
            self.add(set.map(|&name| (name.to_owned(), None)).collect());
        }
        is_active
    }

    pub fn reset(&self) {
        *self.live.lock() = (Changes::new(), self.launched.clone());
    }
}

pub(super) fn as_variables(changes: &Changes) -> Variables {
    changes.iter().map(|(name, value)| (name.clone(), value.clone().map(Into::into))).collect()
}

/// Lists this process's variables in a file, if it was started for that. No shell does so in a form that all share.
pub fn run_internal_role() -> Option<ExitCode> {
    let mut args = std::env::args_os().skip(1);
    args.next().filter(|flag| flag == SAVE_FLAG)?;
    // A listing that is missing is noticed by whoever wants it.
    let _ = save(args.next()?.as_ref());
    // cmd keeps a command's exit code only by passing it on. An `ExitCode` holds only a byte.
    std::process::exit(args.next().and_then(|code| code.to_str()?.parse().ok()).unwrap_or(0))
}

pub(super) fn save(path: &Path) -> std::io::Result<()> {
    let text = |text: std::ffi::OsString| text.into_string().ok();
    let listing: Listing =
        std::env::vars_os().filter_map(|(name, value)| text(name).zip(text(value))).collect();
    std::io::Write::write_all(&mut files::create(path)?, &serde_json::to_vec(&listing)?)
}

/// What differs between two listings, which are deleted. `None` unless both are whole.
pub(super) fn take_changes(before: &Path, after: &Path) -> Option<Changes> {
    let [before, after] = [before, after].map(|path| {
        let bytes = files::read(path, LARGEST_LISTING);
        let _ = std::fs::remove_file(path);
        serde_json::from_slice::<Listing>(&bytes.ok()?).ok()
    });
    let (before, after) = before.zip(after)?;
    let lasts = |name: &&String| {
        !TRANSIENT.contains(&name.as_str())
            && !TRANSIENT_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    };
    let changed = before.keys().chain(after.keys()).filter(|name| before.get(*name) != after.get(*name));
    Some(changed.filter(lasts).map(|name| (name.clone(), after.get(name).cloned())).collect())
}
