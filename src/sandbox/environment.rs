//! The variables of a command in the sandbox.

use crate::secrets::is_secret_setting;
use crate::shell::Variables;

/// These lead to services outside, which cannot be reached.
const OUTSIDE_SERVICES: &str = "SSH_AUTH_SOCK SSH_AGENT_PID GPG_AGENT_INFO DBUS_SESSION_BUS_ADDRESS DISPLAY WAYLAND_DISPLAY \
    XAUTHORITY TMUX TMUX_PANE STY WSL_INTEROP";
const PROXIES: &str = "HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy npm_config_proxy \
    npm_config_https_proxy YARN_HTTP_PROXY YARN_HTTPS_PROXY CARGO_HTTP_PROXY PIP_PROXY";
const LOOPBACK: &str = "localhost,127.0.0.1,::1,0.0.0.0";
/// Without these, the tools give up on a connection while the user is still being asked about it.
const TIMEOUTS: &str = "PIP_DEFAULT_TIMEOUT CARGO_HTTP_TIMEOUT UV_HTTP_CONNECT_TIMEOUT UV_HTTP_TIMEOUT";

/// The names of peri's own variables that are likely to hold secrets.
pub fn secret_names() -> Vec<String> {
    let variables = std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    variables
        .filter(|(name, value)| is_secret_setting(name, &value.to_string_lossy()))
        .map(|(name, _)| name)
        .collect()
}

/// The changes that every command needs. `temporary` is its private temporary folder.
pub fn variables(proxy_port: u16, temporary: &str) -> Variables {
    let proxy = format!("http://127.0.0.1:{proxy_port}");
    // Java reads no variable for a proxy but its options.
    let java = |name: &str| {
        let hosts = ["http", "https"]
            .map(|scheme| format!("-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={proxy_port}"));
        format!("{} {}", std::env::var(name).unwrap_or_default(), hosts.join(" ")).trim().to_owned()
    };
    let mut variables = Variables::new();
    let mut set = |names: &str, value: Option<&str>| {
        variables.extend(names.split_whitespace().map(|name| (name.to_owned(), value.map(Into::into))));
    };
    set(OUTSIDE_SERVICES, None);
    set(PROXIES, Some(&proxy));
    set("NO_PROXY no_proxy npm_config_noproxy", Some(LOOPBACK));
    set("NODE_USE_ENV_PROXY PERI_SANDBOX", Some("1"));
    set("MAVEN_OPTS", Some(&java("MAVEN_OPTS")));
    set("GRADLE_OPTS", Some(&java("GRADLE_OPTS")));
    set(TIMEOUTS, Some("600"));
    set("TMPDIR", Some(temporary));
    set("TMP TEMP", None);
    // Even root cannot give a file to another user here.
    set(
        "TAR_OPTIONS",
        Some(&format!("--no-same-owner {}", std::env::var("TAR_OPTIONS").unwrap_or_default())),
    );
    variables
}
