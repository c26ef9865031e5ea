//! Writes a policy as a profile for Seatbelt, the sandbox of macOS. The last rule that matches decides.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use super::view::{View, Views};

/// What every program needs. No service that opens files, URLs or keychains for its client is among the names.
const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork pseudo-tty ipc-posix-sem ipc-posix-shm user-preference-read)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.notification_center") (global-name "com.apple.system.logger")
  (global-name "com.apple.logd") (global-name "com.apple.bsd.dirhelper") (global-name "com.apple.FSEvents"))
(allow file-read-metadata)
(allow file-read* (literal "/dev/random") (literal "/dev/urandom") (literal "/dev/autofs_nowait"))
(allow file-read* file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty") (literal "/dev/ptmx") (literal "/dev/dtracehelper")
  (subpath "/dev/fd") (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow file-ioctl (regex #"^/dev/ttys[0-9]+$"))
(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"#;

/// Commands may use sockets under `temporary`, and every loopback port but `users_ports`.
pub fn profile(views: &Views, covers: &Views, temporary: &Path, users_ports: &BTreeSet<u16>) -> String {
    let mut profile = BASE.to_owned();
    // Writing to a `String` cannot fail.
    let mut rule =
        |rule: &str, filter: &str, path: &Path| _ = writeln!(profile, "({rule} ({filter} {}))", quoted(path));
    for (path, view) in &views.0 {
        match view {
            View::Write => rule("allow file-read* file-write*", "subpath", path),
            View::Read | View::Cache => {
                rule("allow file-read*", "subpath", path);
                rule("deny file-write*", "subpath", path);
            }
            View::Copy(_) => rule("allow file-read*", "literal", &crate::files::resolve_links(path)),
            View::Passage | View::Throwaway => rule("allow file-read*", "literal", path),
            View::Temporary | View::Empty | View::Redacted(_) | View::Link(_) | View::Hidden => {}
        }
    }
    for (path, view) in covers.0.iter().filter(|(_, view)| **view != View::Write) {
        rule(
            if *view == View::Read { "deny file-write*" } else { "deny file-read-data file-write*" },
            "subpath",
            path,
        );
        // Otherwise a folder above could be renamed, and the path would no longer match.
        for folder in
            path.ancestors().skip(1).filter(|folder| matches!(views.of(folder), Some((_, View::Write))))
        {
            rule("deny file-write-unlink", "literal", folder);
        }
    }
    rule("allow network-bind network-outbound", "subpath", temporary);
    for port in users_ports {
        let _ = writeln!(profile, "(deny network-outbound (remote ip \"localhost:{port}\"))");
    }
    profile
}

fn quoted(path: &Path) -> String {
    format!("\"{}\"", path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\""))
}

/// The ports in the output of `netstat -an -p tcp` that are listening.
pub fn listening_ports(netstat: &str) -> BTreeSet<u16> {
    let listeners = netstat.lines().filter(|line| line.trim_end().ends_with("LISTEN"));
    listeners.filter_map(|line| line.split_whitespace().nth(3)?.rsplit('.').next()?.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_ends_with_its_narrowest_rules_and_keeps_paths_as_text() {
        let views = |list: Vec<(&str, View)>| {
            Views(list.into_iter().map(|(path, view)| (path.into(), view)).collect())
        };
        let profile = profile(
            &views(vec![
                ("/", View::Passage),
                ("/h/.cargo", View::Cache),
                ("/h/.npmrc", View::Redacted(String::new())),
                ("/w\")", View::Write),
            ]),
            &views(vec![("/h/.cargo/credentials", View::Hidden), ("/w\")/.git", View::Read)]),
            "/t".as_ref(),
            &listening_ports(
                "Proto Recv-Q Send-Q Local Foreign (state)\ntcp4 0 0 127.0.0.1.5432 *.* LISTEN\ntcp6 0 0 ::1.9 ::1.7 ESTABLISHED\n",
            ),
        );
        let expected = r#"(allow file-read* (literal "/"))
(allow file-read* (subpath "/h/.cargo"))
(deny file-write* (subpath "/h/.cargo"))
(allow file-read* file-write* (subpath "/w\")"))
(deny file-read-data file-write* (subpath "/h/.cargo/credentials"))
(deny file-write* (subpath "/w\")/.git"))
(deny file-write-unlink (literal "/w\")"))
(allow network-bind network-outbound (subpath "/t"))
(deny network-outbound (remote ip "localhost:5432"))
"#;
        assert_eq!(profile.strip_prefix(BASE), Some(expected));
        assert_eq!(BASE.matches('(').count(), BASE.matches(')').count());
    }
}
