//! Sorts the home folder into toolchains, ordinary configuration, and the rest, which commands cannot read.

use std::path::Path;

use crate::files;
use crate::sandbox::view::{View, Views};
use crate::secrets::files::{is_in_secret_folder, is_secret};
use crate::secrets::without_secrets;

/// Toolchains and their caches. Others are found through `PATH`.
pub const TOOLCHAINS: &str = ".cache .cargo .rustup .npm .nvm .fnm .volta .bun .deno .yarn .pnpm-store .node-gyp \
    .pyenv .conda .mamba .pixi .virtualenvs .rbenv .rvm .gem .m2 .gradle .ivy2 .sbt .sdkman .jdks .konan .dotnet .nuget \
    .asdf .ghcup .cabal .stack .opam .mix .hex .pub-cache .swiftpm .julia .ccache .conan2 .elan .nix-profile \
    .local/bin .local/lib .local/pipx .local/share/uv .local/share/pnpm .local/share/pipx .local/share/mise \
    .local/share/fnm .local/share/gem .local/share/virtualenvs .local/share/pypoetry .local/share/NuGet \
    .local/share/coursier .local/share/fonts .local/share/powershell/Modules .local/state/pnpm \
    Library/Caches Library/Developer Library/Java Library/Python Library/pnpm";

/// Files with logins, where a toolchain or a setting would otherwise expose them. They may appear at any time.
pub const CREDENTIALS: &str = ".cargo/credentials.toml .cargo/credentials .gem/credentials .local/share/gem/credentials \
    .m2/settings-security.xml .cache/huggingface/token .cache/huggingface/stored_tokens .cache/git/credential \
    .local/share/uv/credentials .pub-cache/credentials.json .conda/tokens .mamba/auth .hex/hex.config .sbt/.credentials \
    .ivy2/.credentials .conan2/.conan.db .npm/_logs";

/// Keys, histories, browsers, mail, and other agents' conversations.
pub const PRIVATE: &str = ".ssh .gnupg .aws .azure .kube .docker .netrc .git-credentials .pypirc .pgpass .pki .password-store \
    .bash_history .zsh_history .python_history .claude .claude.json .codex .gemini .copilot .cursor .continue .pi .ollama \
    .mozilla .thunderbird .var .terraform.d .oci .Trash .config/gh .config/glab-cli .config/gcloud .config/op \
    .config/rclone .config/sops .config/age .config/github-copilot .config/git/credentials .config/google-chrome \
    .config/chromium .config/BraveSoftware .config/microsoft-edge .config/Code .local/share/keyrings \
    .local/share/fish/fish_history .local/share/powershell/PSReadLine .cache/mozilla .cache/google-chrome .cache/chromium \
    .cache/BraveSoftware .cache/microsoft-edge .cache/vivaldi .cache/opera .cache/thunderbird .cache/evolution \
    .cache/thumbnails .cache/tracker3 .cache/JetBrains .cache/keepassxc .cache/cliphist .cache/claude-cli-nodejs \
    .cache/zsh/history .cache/gh .dotnet/corefx/cryptography Library/Caches/Google Library/Caches/Firefox \
    Library/Caches/com.apple.Safari Library/Keychains";

/// What tools cannot do without. A secret in one of these is left out, where another file would be refused whole.
pub const KNOWN_CONFIGURATION: &str = ".gitconfig .config/git .npmrc .yarnrc .yarnrc.yml .condarc .pip .config/pip \
    .config/uv .config/go .bundle .zshenv .bashrc .bash_profile .profile .config/fish .local/share/fish \
    .config/powershell .local/share/powershell .cargo/config.toml .gradle/gradle.properties .m2/settings.xml \
    .nuget/NuGet/NuGet.Config";

/// Folders of programs' settings, and of their data.
const SETTINGS: &str = ".config";
const DATA: &[&str] = &[".local", ".local/share", ".local/state"];
const PRIVATE_WORDS: &[&str] = &[
    "hist",
    "token",
    "secret",
    "credential",
    "auth",
    "cookie",
    "passw",
    "session",
    "login",
    ".log",
    ".jsonl",
];

/// A folder with more entries than this holds data, not configuration.
const MOST_ENTRIES: usize = 150;
const LARGEST_CONFIGURATION: u64 = 256 << 10;

fn is_among(list: &str, relative: &Path) -> bool {
    list.split_whitespace().any(|name| relative == Path::new(name))
}

pub fn has_private_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    PRIVATE_WORDS.iter().any(|word| name.contains(word))
}

pub fn is_container(relative: &Path) -> bool {
    DATA.iter().chain([&SETTINGS]).any(|name| relative == Path::new(name))
}

/// Gives the home folder a view, with copies of the configuration in it.
pub fn copy_configuration(home: &Path, views: &mut Views) {
    copy_container(home, Path::new(""), views);
}

fn copy_container(home: &Path, relative: &Path, views: &mut Views) {
    let folder = home.join(relative);
    let Ok(entries) = folder.read_dir() else { return };
    views.set(folder.components().as_path(), View::Throwaway);
    for name in entries.flatten().map(|entry| entry.file_name()) {
        let child = relative.join(&name);
        let is_known = is_among(KNOWN_CONFIGURATION, &child);
        let is_hidden_in_home = relative.as_os_str().is_empty() && name.as_encoded_bytes().starts_with(b".");
        if is_container(&child) {
            copy_container(home, &child, views);
        } else if is_known || is_hidden_in_home || relative == Path::new(SETTINGS) {
            copy(home, &child, is_known, &mut { MOST_ENTRIES }, views);
        }
    }
}

/// Copies what is harmless of a file or a folder. Links are followed, since dotfiles often live in a repository.
fn copy(home: &Path, relative: &Path, is_known: bool, budget: &mut usize, views: &mut Views) {
    let path = home.join(relative);
    let Ok(metadata) = path.metadata() else { return };
    let is_private = is_among(PRIVATE, relative)
        || is_in_secret_folder(relative)
        || relative.ends_with("periwinkle")
        || has_private_name(relative)
        || (!is_known && is_for_owner_only(&metadata));
    if is_private || is_among(TOOLCHAINS, relative) {
        return;
    }
    if metadata.is_dir() {
        let names: Vec<_> = path
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .take(*budget + 1)
            .map(|entry| entry.file_name())
            .collect();
        if names.len() <= *budget && (is_known || names.iter().all(|name| name != ".git")) {
            *budget -= names.len();
            views.set(path, View::Throwaway);
            for name in names.iter().filter(|name| *name != ".git") {
                copy(home, &relative.join(name), is_known, budget, views);
            }
        }
    } else if let Some(view) = configuration_file(&path) {
        let may_be_shown = match view {
            View::Copy(_) => !is_secret(&path) && !is_secret(&files::resolve_links(&path)),
            _ => is_known,
        };
        if may_be_shown {
            views.set(path, view);
        }
    }
}

/// A `Copy` of a small text file, or a `Redacted` one if it holds a secret.
pub fn configuration_file(path: &Path) -> Option<View> {
    let text = String::from_utf8(files::read(path, LARGEST_CONFIGURATION).ok()?)
        .ok()
        .filter(|text| !text.contains('\0'))?;
    Some(without_secrets(&text).map_or(View::Copy(text), View::Redacted))
}

/// Programs keep their logins in files that only the owner can read.
pub fn is_for_owner_only(metadata: &std::fs::Metadata) -> bool {
    #[cfg(unix)]
    return std::os::unix::fs::MetadataExt::mode(metadata) & 0o004 == 0;
    #[cfg(windows)]
    return metadata.permissions().readonly();
}
