//! Where a command wants to connect, and the patterns that allow it.

use std::fmt;
use std::net::IpAddr;

/// Registries that serve their index and their files from two hosts. One answer covers both.
const COMPANIONS: &[&[&str]] = &[
    &["pypi.org", "files.pythonhosted.org"],
    &["index.crates.io", "static.crates.io"],
    &["proxy.golang.org", "sum.golang.org"],
    &["rubygems.org", "index.rubygems.org"],
];

#[derive(Debug, Clone, PartialEq)]
pub struct Destination {
    /// In lower case, and `localhost` for any loopback address. An IPv6 address has its brackets.
    pub host: String,
    pub port: u16,
}

impl Destination {
    pub fn new(host: &str, port: u16) -> Self {
        Self { host: canonical(host), port }
    }

    pub fn is_local(&self) -> bool {
        self.host == "localhost"
    }

    /// Whether `pattern` allows this. It is `HOST` or `*.DOMAIN` for the web's two ports, `HOST:PORT`, or `HOST:*`.
    pub fn matches(&self, pattern: &str) -> bool {
        let pattern = pattern.trim();
        let pattern = pattern.split_once("://").map_or(pattern, |(_, rest)| rest).trim_end_matches('/');
        let (host, port_matches) = match pattern.rsplit_once(':').filter(|_| !pattern.ends_with(']')) {
            Some((host, port)) => (host, port == "*" || port.parse() == Ok(self.port)),
            None => (pattern, self.is_on_the_web()),
        };
        let host = canonical(host);
        let is_in_domain = |domain: &str| {
            (domain.is_empty() || domain.starts_with('.')) && self.host.ends_with(domain) && !self.is_local()
        };
        port_matches && (host == self.host || host.strip_prefix('*').is_some_and(is_in_domain))
    }

    fn is_on_the_web(&self) -> bool {
        [80, 443].contains(&self.port)
    }

    /// The patterns that an answer about this destination covers.
    pub fn grant(&self) -> Vec<String> {
        match COMPANIONS.iter().find(|hosts| self.is_on_the_web() && hosts.contains(&self.host.as_str())) {
            Some(hosts) => hosts.iter().map(|host| (*host).to_owned()).collect(),
            None => vec![self.to_string()],
        }
    }

    /// Whether the host's name may lead to `address`. A name must not be a way to the user's own ports, or to a cloud's
    /// metadata service.
    pub fn may_resolve_to(&self, address: IpAddr) -> bool {
        let is_special = match address.to_canonical() {
            IpAddr::V4(address) => {
                address.is_loopback() || address.is_link_local() || address.is_unspecified()
            }
            IpAddr::V6(address) => {
                address.is_loopback() || address.is_unicast_link_local() || address.is_unspecified()
            }
        };
        !is_special || self.is_local() || parse_address(&self.host).is_some()
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_on_the_web() && !self.is_local() {
            self.host.fmt(f)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

fn parse_address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

fn canonical(host: &str) -> String {
    let is_localhost = ["127.0.0.1", "[::1]", "0.0.0.0", "[::]"].contains(&host);
    if is_localhost { "localhost".into() } else { host.trim_end_matches('.').to_lowercase() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_allows_what_it_names_and_no_more() {
        let cases = [
            ("a.example", "A.example.", 443, true),
            ("https://a.example/", "a.example", 443, true),
            ("a.example", "a.example", 22, false),
            ("a.example", "b.a.example", 443, false),
            ("*.example", "b.a.example", 80, true),
            ("*.example", "anexample", 80, false),
            ("*example", "anexample", 80, false),
            ("a.example:*", "a.example", 22, true),
            ("127.0.0.1:5432", "localhost", 5432, true),
            ("localhost:5432", "[::1]", 5433, false),
            ("*:*", "localhost", 5432, false),
            ("[2001:db8::1]", "[2001:db8::1]", 443, true),
        ];
        for (pattern, host, port, expected) in cases {
            assert_eq!(
                Destination::new(host, port).matches(pattern),
                expected,
                "{pattern} for {host}:{port}"
            );
        }
    }

    #[test]
    fn a_name_does_not_lead_to_this_machine() {
        let resolves =
            |host, address: &str| Destination::new(host, 80).may_resolve_to(address.parse().unwrap());
        assert!(
            resolves("a.example", "192.0.2.1")
                && resolves("localhost", "::1")
                && resolves("127.0.0.2", "127.0.0.2")
        );
        assert!(!resolves("a.example", "127.0.0.1") && !resolves("a.example", "::ffff:169.254.0.1"));
    }
}
