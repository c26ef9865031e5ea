//! Finds the programs that the user can run, and what those need to read.

use std::path::{Path, PathBuf};

use super::{Policy, home};
use crate::files::resolve_links;
use crate::sandbox::view::View;
use crate::shell::Host;

/// Variables that name a cache, which tools must be able to write.
const CACHE_VARIABLES: &str = "XDG_CACHE_HOME CARGO_HOME CARGO_TARGET_DIR RUSTUP_HOME GOCACHE GOMODCACHE \
    npm_config_cache NPM_CONFIG_CACHE PNPM_HOME UV_CACHE_DIR PIP_CACHE_DIR GRADLE_USER_HOME CCACHE_DIR SCCACHE_DIR";
/// Variables that name a toolchain or certificates.
const TOOL_VARIABLES: &str = "JAVA_HOME GOROOT ANDROID_HOME DOTNET_ROOT VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT NVM_DIR \
    SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS CARGO_HTTP_CAINFO GIT_SSL_CAINFO PIP_CERT";
/// Beside one of these, a `bin` folder is part of a toolchain that needs its neighbours.
const LIBRARY_MARKS: &[&str] = &["lib", "lib64", "pyvenv.cfg"];
/// These say so even in a repository, which would otherwise be another project.
const MANAGER_MARKS: &[&str] = &["libexec", "versions", "installs", "bin/cache"];
const MOST_LINKS: usize = 500;

impl Policy {
    pub(super) fn add_toolchains(&mut self, host: &Host) {
        let home = self.inputs.home.clone();
        let named = |list: &'static str| {
            list.split_whitespace().filter_map(|name| host.variable(name)).map(PathBuf::from)
        };
        // Go's folder may hold the user's projects too.
        let go = resolve_links(&named("GOPATH").next().unwrap_or_else(|| home.join("go")));
        if go.is_dir() && self.views.around(&go) == Some(&View::Throwaway) && !self.views.0.contains_key(&go)
        {
            self.views.set(&go, View::Throwaway);
        }
        let known = home::TOOLCHAINS.split_whitespace().map(|name| home.join(name));
        for cache in known.chain(named(CACHE_VARIABLES)).chain([go.join("pkg"), go.join("bin")]) {
            self.expose_tools(&cache, View::Cache);
        }

        let shells = [self.inputs.shell.clone(), resolve_links(&self.inputs.shell)];
        // Windows's programs cannot run in the sandbox, and WSL is slow to look at their folders.
        let folders: Vec<_> =
            host.path_folders().map(Path::new).filter(|folder| !folder.starts_with("/mnt/c")).collect();
        let own_folders =
            folders.iter().filter(|folder| folder.starts_with(&home) || folder.starts_with("/usr/local"));
        let entries = own_folders.flat_map(|folder| folder.read_dir()).flatten().flatten();
        let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        let programs: Vec<_> = links
            .take(MOST_LINKS)
            .map(|link| resolve_links(&link.path()))
            .filter(|path| path.is_file())
            .chain(shells)
            .collect();
        let around_programs = programs.iter().filter_map(|program| toolchain_of(program.parent()?));
        let around_folders =
            folders.iter().flat_map(|folder| toolchain_of(folder).into_iter().chain([*folder]));
        let toolchains: Vec<_> = around_folders.chain(around_programs).map(Path::to_owned).collect();
        for tool in named(TOOL_VARIABLES).chain(toolchains).chain(programs).chain([self.inputs.peri.clone()])
        {
            let real = resolve_links(&tool);
            if !self.views.exposes(&real) {
                self.expose_tools(
                    &tool,
                    if real.starts_with(&home) && real.is_dir() { View::Cache } else { View::Read },
                );
            }
            self.keep_links(&tool);
        }
    }

    /// Like `expose`, unless the folder is too general to be a toolchain's.
    pub(super) fn expose_tools(&mut self, path: &Path, view: View) {
        let real = resolve_links(path);
        let inputs = &self.inputs;
        let is_general =
            [&inputs.workspace, &inputs.home, &inputs.scratch].iter().any(|own| own.starts_with(&real))
                || real.strip_prefix(&inputs.home).is_ok_and(home::is_container)
                || matches!(self.views.0.get(&real), Some(View::Temporary | View::Empty));
        if !is_general && !real.starts_with(&inputs.workspace) {
            self.expose(path, view);
            self.tool_folders.push(real);
        }
    }
}

/// The folder above `folder`, if the programs in `folder` need that.
fn toolchain_of(folder: &Path) -> Option<&Path> {
    let is_named = |names: &[&str]| names.iter().any(|name| folder.ends_with(name));
    folder.parent().filter(|parent| {
        let has_any = |marks: &[&str]| marks.iter().any(|mark| parent.join(mark).exists());
        let is_toolchain = || has_any(MANAGER_MARKS) || (has_any(LIBRARY_MARKS) && !has_any(&[".git"]));
        is_named(&["node_modules/.bin"])
            || (is_named(&["bin", "sbin", "shims", "condabin"]) && is_toolchain())
    })
}
