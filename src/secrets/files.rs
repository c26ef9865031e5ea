//! Which files are likely to hold a secret.

use std::io::Read;
use std::path::Path;

use super::Secrets;

const SECRET_NAMES: &[&str] = &[
    ".env",
    ".envrc",
    ".netrc",
    "_netrc",
    ".pypirc",
    ".pgpass",
    ".htpasswd",
    ".git-credentials",
    ".dev.vars",
    "credentials",
    "credentials.json",
    "credentials.toml",
    "secrets.json",
    "secrets.yaml",
    "secrets.yml",
    "secrets.toml",
    "token.json",
    ".vault-token",
    ".my.cnf",
    ".s3cfg",
    "id_rsa",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
];
const SECRET_ENDINGS: &[&str] = &[
    ".env",
    ".key",
    ".p12",
    ".pfx",
    ".jks",
    ".keystore",
    ".ppk",
    ".kdbx",
    ".tfstate",
    ".tfvars",
    ".p8",
    "kubeconfig",
    ".bash_history",
    ".zsh_history",
    "fish_history",
    ".python_history",
    ".psql_history",
    ".mysql_history",
    ".histfile",
];
const SECRET_FOLDERS: &[&str] =
    &[".ssh", ".gnupg", ".aws", ".kube", ".docker", ".azure", ".secrets", ".password-store"];
const TEMPLATE_ENDINGS: &[&str] = &[".example", ".sample", ".template", ".dist"];

/// A folder called `secrets` is as often source code, so only these kinds of file count there.
const DATA_EXTENSIONS: &[&str] = &["", "txt", "json", "yaml", "yml", "toml", "ini", "conf", "properties"];

/// How a file's name bears on whether it holds a secret.
enum Suspicion {
    None,
    Certain,
    /// Most such files are harmless, so `test` of the contents decides.
    /// `is_strong` says that the name alone is enough where the contents cannot be seen.
    Depends {
        test: fn(&str) -> bool,
        is_strong: bool,
    },
}

pub fn is_secret(path: &Path) -> bool {
    match suspicion(path) {
        Suspicion::None => false,
        Suspicion::Certain => true,
        Suspicion::Depends { test, .. } => start_of(path).is_some_and(|text| test(&text)),
    }
}

/// Like `is_secret`, for contents that are not on this disk: another version in git, or a file on a remote host.
pub fn may_be_secret(path: &Path) -> bool {
    is_in_secret_folder(path)
        || matches!(suspicion(path), Suspicion::Certain | Suspicion::Depends { is_strong: true, .. })
}

/// `path` should be relative to the workspace, whose own place says nothing about its files.
pub fn is_in_secret_folder(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_data = DATA_EXTENSIONS.contains(&extension.as_str());
    has_component(path, SECRET_FOLDERS)
        || (is_data && path.parent().is_some_and(|folder| has_component(folder, &["secrets"])))
}

pub fn has_component(path: &Path, names: &[&str]) -> bool {
    path.iter().any(|part| names.contains(&plain_name(&part.to_string_lossy()).as_str()))
}

/// Windows ignores case, and dots and spaces at the end of a name, and reads a colon as the start of a stream's name.
fn plain_name(name: &str) -> String {
    name.split(':').next().unwrap_or_default().trim_end_matches(['.', ' ']).to_lowercase()
}

fn suspicion(path: &Path) -> Suspicion {
    let name = plain_name(&path.file_name().unwrap_or_default().to_string_lossy());
    let name = name.trim_end_matches('~');
    let name = [".bak", ".backup", ".old", ".orig"]
        .iter()
        .find_map(|ending| name.strip_suffix(ending))
        .unwrap_or(name);
    let ends_with_any = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    let has_any = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let holds_key = |text: &str| text.contains("PRIVATE KEY-----");
    if ends_with_any(TEMPLATE_ENDINGS) {
        Suspicion::None
    } else if SECRET_NAMES.contains(&name)
        || ends_with_any(SECRET_ENDINGS)
        || name.strip_prefix(".env").is_some_and(|rest| rest.starts_with(['.', '-', '_']))
        || (name.starts_with("client_secret") && name.ends_with(".json"))
        || (name.starts_with("kubeconfig") && ends_with_any(&[".yaml", ".yml"]))
        || ends_with_any(&["password.txt", "passwords.txt"])
    {
        Suspicion::Certain
    } else if name == ".npmrc" {
        Suspicion::Depends { test: |text| text.contains("_auth"), is_strong: true }
    } else if name.starts_with("config") && has_component(path, &[".git"]) {
        Suspicion::Depends { test: git_config_has_secret, is_strong: true }
    } else if name.ends_with(".pem") || (name.starts_with("id_") && !name.contains('.')) {
        Suspicion::Depends { test: holds_key, is_strong: true }
    } else if name.starts_with("id_")
        || name.ends_with("key")
        || (name.ends_with(".json") && has_any(&["account", "key", "credential", "adminsdk"]))
    {
        Suspicion::Depends { test: holds_key, is_strong: false }
    } else {
        Suspicion::None
    }
}

fn start_of(path: &Path) -> Option<String> {
    let mut start = Vec::new();
    // Opening a pipe could wait for ever.
    let file = std::fs::File::open(Some(path).filter(|path| path.is_file())?).ok()?;
    file.take(1 << 16).read_to_end(&mut start).ok()?;
    Some(String::from_utf8_lossy(&start).into_owned())
}

fn git_config_has_secret(text: &str) -> bool {
    let names_secret = |line: &str| {
        let name = line.split('=').next().unwrap_or_default().trim().to_lowercase();
        line.contains('=')
            && ["extraheader", "token", "password", "pass", "secret"].iter().any(|word| name.ends_with(word))
    };
    has_login_in_url(text) || text.lines().any(names_secret) || Secrets::default().mask_found(text) != text
}

/// A password, or a user name as long as a token.
pub fn has_login_in_url(text: &str) -> bool {
    let mut logins =
        text.split("://").skip(1).filter_map(|rest| Some(rest.split(['/', '\n']).next()?.split_once('@')?.0));
    logins.any(|login| login.contains(':') || login.len() >= 20)
}
