//! What commands in the sandbox can see and change, as plain data that each OS then enforces.

use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use super::view::{View, Views};
use super::{home, repository};
use crate::files::resolve_links;
use crate::protocol::Os;
use crate::shell::Host;

const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /snap /sys /nix/store /gnu/store \
    /home/linuxbrew /run/current-system /var/lib/dpkg /var/lib/apt /var/lib/rpm /var/lib/pacman /var/lib/alternatives \
    /var/lib/ca-certificates /var/lib/gems /var/lib/ghc /var/lib/texmf /var/lib/locales /var/cache/apt /var/cache/fontconfig \
    /var/cache/man";
const MACOS_SYSTEM: &str = "/System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes /Library/Apple \
    /Library/Developer /Library/Frameworks /Library/Java /Library/Perl /Library/Preferences /Library/Ruby /Applications \
    /var/db/timezone /var/db/dyld /var/db/xcode_select_link /var/select";

/// Variables that name a cache, which tools must be able to write.
const CACHE_VARIABLES: &str = "XDG_CACHE_HOME CARGO_HOME CARGO_TARGET_DIR RUSTUP_HOME GOPATH GOCACHE GOMODCACHE \
    npm_config_cache NPM_CONFIG_CACHE PNPM_HOME UV_CACHE_DIR PIP_CACHE_DIR GRADLE_USER_HOME CCACHE_DIR SCCACHE_DIR";
/// Variables that name a toolchain or certificates.
const TOOL_VARIABLES: &str = "JAVA_HOME GOROOT ANDROID_HOME DOTNET_ROOT VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT NVM_DIR \
    SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS CARGO_HTTP_CAINFO GIT_SSL_CAINFO PIP_CERT";
/// Beside one of these, a `bin` folder is part of a toolchain that needs its neighbours.
const TOOLCHAIN_MARKS: &[&str] =
    &["lib", "lib64", "libexec", "pyvenv.cfg", "versions", "installs", "packages"];

/// What a policy is made from. Every path has its links resolved.
#[derive(Debug, Clone, PartialEq)]
pub struct Inputs {
    pub workspace: PathBuf,
    pub home: PathBuf,
    /// The runtime's temporary folder, which has the commands' logs.
    pub scratch: PathBuf,
    /// peri's own settings and data.
    pub own_folders: [PathBuf; 2],
    pub peri: PathBuf,
    /// As the user chose it, with its links.
    pub shell: PathBuf,
    /// The settings `sandbox-read` and `sandbox-write`.
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Policy {
    pub inputs: Inputs,
    /// Fixed for as long as a sandbox runs.
    pub views: Views,
    /// Laid over `views`, and checked before each command. Only `Read`, `Redacted` and `Hidden` occur.
    pub covers: Views,
    /// The `.git` of the workspace's repository, and the folder that it leads to, if any.
    pub git: Vec<PathBuf>,
}

impl Policy {
    /// Looks at the disk, so this must not be called on the runtime's thread.
    pub fn new(inputs: Inputs, host: &Host) -> Self {
        let mut policy = Self { inputs, views: Views::default(), covers: Views::default(), git: Vec::new() };
        policy.add_system(host.os);
        policy.add_home();
        policy.add_toolchains(host);
        policy.add_project();
        policy.add_passages();
        policy.cover_secrets(host);
        policy
    }

    /// Where the sandbox keeps its own files.
    pub fn state(&self) -> PathBuf {
        self.inputs.scratch.join("sandbox")
    }

    /// The folder that holds what commands write under `place`, whose view is `Temporary` or `Cache`.
    pub fn backing(state: &Path, place: &Path) -> PathBuf {
        state.join(crate::files::digest(&place.to_string_lossy()))
    }

    fn add_system(&mut self, os: Os) {
        self.views.set("/", View::Passage);
        let own = if os == Os::MacOs { MACOS_SYSTEM } else { "" };
        for path in SYSTEM.split_whitespace().chain(own.split_whitespace()) {
            self.expose(path.as_ref(), View::Read);
        }
        if os == Os::MacOs {
            // Seatbelt cannot put one folder in another's place, so only `TMPDIR` leads to this one.
            self.views.set(self.inputs.scratch.join("tmp"), View::Write);
        } else {
            self.views.set("/run", View::Empty);
            self.views.set("/tmp", View::Temporary);
            self.views.set(resolve_links("/var/tmp".as_ref()), View::Temporary);
        }
    }

    fn add_home(&mut self) {
        let home = self.inputs.home.clone();
        if !self.views.exposes(&home) && home.parent().is_some() {
            home::copy_configuration(&home, &mut self.views);
        }
        for name in home::TOOLCHAINS.split_whitespace() {
            self.expose_tools(&home.join(name), View::Cache);
        }
    }

    fn add_toolchains(&mut self, host: &Host) {
        self.keep_links(host.variable("HOME").unwrap_or_default().as_ref());
        let named = |list: &'static str| {
            list.split_whitespace().filter_map(|name| host.variable(name)).map(PathBuf::from)
        };
        for cache in named(CACHE_VARIABLES) {
            self.expose_tools(&cache, View::Cache);
        }
        let shells = [self.inputs.shell.clone(), resolve_links(&self.inputs.shell)];
        // Windows's programs cannot run in the sandbox, and WSL is slow to look at their folders.
        let folders = host.path_folders().map(Path::new).filter(|folder| !folder.starts_with("/mnt/c"));
        let folders = folders.chain(shells.iter().filter_map(|shell| shell.parent()));
        let toolchains: Vec<_> =
            folders.flat_map(|folder| [toolchain_of(folder), folder].map(Path::to_owned)).collect();
        for tool in named(TOOL_VARIABLES).chain(toolchains).chain(shells).chain([self.inputs.peri.clone()]) {
            let is_users_own = resolve_links(&tool).starts_with(&self.inputs.home) && tool.is_dir();
            if !self.views.exposes(&resolve_links(&tool)) {
                self.expose_tools(&tool, if is_users_own { View::Cache } else { View::Read });
            }
            self.keep_links(&tool);
        }
    }

    fn add_project(&mut self) {
        let Inputs { workspace, home, scratch, read, write, .. } = self.inputs.clone();
        if let Some(git) = repository::dot_git(&workspace, &home) {
            self.expose(git.parent().unwrap_or(&workspace), View::Read);
            self.git = repository::linked_data(&git).into_iter().chain([git]).collect();
        }
        for path in read {
            self.expose(&path, View::Read);
        }
        // A cover keeps git's folders read-only until the user lets a command write them.
        for path in self.git.clone().iter().chain(&write).filter(|path| !path.starts_with(&workspace)) {
            self.expose(path, View::Write);
        }
        self.expose(&workspace, View::Write);
        self.views.set(scratch, View::Read);
    }

    /// Like `expose`, unless the folder is too general to be a toolchain's.
    fn expose_tools(&mut self, path: &Path, view: View) {
        let real = resolve_links(path);
        let Inputs { workspace, home, scratch, .. } = &self.inputs;
        let is_general = [workspace, home, scratch].iter().any(|own| own.starts_with(&real))
            || real.strip_prefix(home).is_ok_and(home::is_container)
            || matches!(self.views.0.get(&real), Some(View::Temporary | View::Empty));
        if !is_general && !real.starts_with(workspace) {
            self.expose(path, view);
        }
    }

    /// Shows the real `path`, if there is one, in place of any copies under it.
    fn expose(&mut self, path: &Path, view: View) {
        let Some(real) = dunce::canonicalize(path).ok().filter(|_| path.is_absolute()) else { return };
        self.keep_links(path);
        let stays = |view: &View| matches!(view, View::Write | View::Cache | View::Temporary | View::Empty);
        self.views.0.retain(|inside, old| !inside.starts_with(&real) || (view != View::Write && stays(old)));
        if self.views.of(&real).is_none_or(|(_, around)| *around != view) {
            self.views.set(real, view);
        }
    }

    /// Makes the links on the way to `path` lead where they do outside.
    fn keep_links(&mut self, path: &Path) {
        for step in path.ancestors().filter(|step| step.is_absolute() && step.is_symlink()) {
            let (Some(folder), Some(name)) = (step.parent(), step.file_name()) else { continue };
            let link = resolve_links(folder).join(name);
            if !self.views.exposes(&link) && !self.views.0.contains_key(&link) {
                self.views.set(link, View::Link(resolve_links(step).into()));
            }
        }
    }

    fn add_passages(&mut self) {
        // What is exposed shows its own links, and a link has nothing under it.
        for (path, view) in self.views.0.clone() {
            let around = self.views.around(&path);
            if matches!(around, Some(View::Link(_)))
                || (around.is_some_and(View::exposes) && matches!(view, View::Link(_)))
            {
                self.views.0.remove(&path);
            }
        }
        let paths: Vec<_> = self.views.0.keys().cloned().collect();
        for folder in paths.iter().flat_map(|path| path.ancestors().skip(1)) {
            if !self.views.0.contains_key(folder) && !self.views.exposes(folder) {
                self.views.set(folder, View::Passage);
            }
        }
    }

    fn cover_secrets(&mut self, host: &Host) {
        let home = self.inputs.home.clone();
        let in_home = |list: &'static str| list.split_whitespace().map(|name| home.join(name));
        let cargo = host.variable("CARGO_HOME").map(|folder| Path::new(folder).join("credentials.toml"));
        let existing = in_home(home::PRIVATE).filter(|path| path.exists());
        let secrets: Vec<_> = existing.chain(in_home(home::CREDENTIALS)).chain(cargo).collect();
        for path in secrets.into_iter().chain(self.inputs.own_folders.clone()).chain(private_system_files()) {
            self.cover(&path, View::Hidden);
        }
        self.cover(&self.state(), View::Hidden);
        let configuration =
            in_home(home::KNOWN_CONFIGURATION).chain(self.git.iter().map(|git| git.join("config")));
        for path in configuration.collect::<Vec<_>>() {
            if let Some(view @ View::Redacted(_)) = home::configuration_file(&path) {
                self.cover(&path, view);
            }
        }
    }

    /// Covers a path that would be exposed, unless the user has asked for that very path.
    fn cover(&mut self, path: &Path, view: View) {
        let real = resolve_links(path);
        let Inputs { workspace, read, write, .. } = &self.inputs;
        let is_wanted = workspace.starts_with(&real) || read.contains(&real) || write.contains(&real);
        if self.views.exposes(&real) && !is_wanted {
            self.covers.set(real, view);
        }
    }
}

/// The folder that has to be readable for the programs in `folder` to run.
fn toolchain_of(folder: &Path) -> &Path {
    let is_named = |names: &[&str]| names.iter().any(|name| folder.ends_with(name));
    let is_toolchain = |parent: &&Path| {
        is_named(&["node_modules/.bin"])
            || (is_named(&["bin", "sbin", "shims", "condabin"])
                && TOOLCHAIN_MARKS.iter().any(|mark| parent.join(mark).exists()))
    };
    folder.parent().filter(is_toolchain).unwrap_or(folder)
}

/// What other users may not read in `/etc`, such as password hashes and host keys, which root could.
fn private_system_files() -> Vec<PathBuf> {
    let mut found = Vec::<PathBuf>::new();
    for entry in WalkBuilder::new("/etc").standard_filters(false).max_depth(Some(3)).build().flatten() {
        let is_private =
            !entry.path_is_symlink() && entry.metadata().is_ok_and(|data| home::is_for_owner_only(&data));
        if is_private && !found.last().is_some_and(|last| entry.path().starts_with(last)) {
            found.push(entry.into_path());
        }
    }
    found
}
