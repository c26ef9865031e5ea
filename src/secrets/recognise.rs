//! Recognises secrets by their form. Only what is unmistakable counts, so that source code reads as it is.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::LazyLock;

use memchr::memmem;
use regex::{Captures, Regex};

const TOKEN_MASK: &str = "[masked token]";
const PASSWORD_MASK: &str = "[masked password]";
const KEY_MASK: &str = "[masked private key]";
pub const MASKS: [&str; 3] = [TOKEN_MASK, PASSWORD_MASK, KEY_MASK];

/// How each kind of token starts, and the fewest characters that follow.
const TOKENS: &[(&str, usize)] = &[
    ("ghp_", 36),
    ("gho_", 36),
    ("ghu_", 36),
    ("ghs_", 36),
    ("ghr_", 36),
    ("github_pat_", 22),
    ("glpat-", 20),
    ("xoxb-", 20),
    ("xoxp-", 20),
    ("xapp-", 20),
    ("hooks.slack.com/services/", 30),
    ("sk-ant-", 24),
    ("sk-proj-", 24),
    ("sk-svcacct-", 24),
    ("sk-or-v1-", 32),
    ("sk_live_", 20),
    ("rk_live_", 20),
    ("AIza", 35),
    ("GOCSPX-", 24),
    ("ya29.", 40),
    ("npm_", 36),
    ("pypi-AgE", 40),
    ("dop_v1_", 40),
    ("dckr_pat_", 24),
    ("AGE-SECRET-KEY-1", 40),
];
const KEY_HEADERS: [&str; 2] = ["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----"];
/// What documentation and tests put in a password's place.
const PLACEHOLDERS: &[&str] =
    &["pass", "pwd", "secret", "token", "key", "test", "example", "changeme", "xxx", "..."];

/// Finds every place where a secret may start, at the speed of a plain search.
static STARTS: LazyLock<aho_corasick::AhoCorasick> = LazyLock::new(|| {
    let starts = TOKENS.iter().map(|(prefix, _)| *prefix).chain(["://"]);
    let builder =
        aho_corasick::AhoCorasick::builder().match_kind(aho_corasick::MatchKind::LeftmostFirst).build(starts);
    builder.expect("the patterns are few and short")
});

/// Masks well-known tokens, and the passwords in URLs.
pub fn mask_tokens(text: &str) -> Cow<'_, str> {
    // The first search costs more to set up than most commands' output takes to rule out.
    if text.len() < 4096 && !text.contains("://") && !TOKENS.iter().any(|(prefix, _)| text.contains(prefix)) {
        return text.into();
    }
    let mut masked = String::new();
    let mut copied = 0;
    for start in STARTS.find_iter(text).filter(|start| start.end() < text.len()) {
        let rest = &text[start.end()..];
        let found = match TOKENS.get(start.pattern().as_usize()) {
            _ if start.start() < copied => None,
            Some(&(prefix, shortest)) => {
                let is_inside_word = text[..start.start()].ends_with(|c: char| c.is_ascii_alphanumeric());
                let length = token_length(prefix, rest, shortest).filter(|_| !is_inside_word);
                length.map(|length| (start.start()..start.end() + length, TOKEN_MASK))
            }
            None => password(rest)
                .map(|range| (start.end() + range.start..start.end() + range.end, PASSWORD_MASK)),
        };
        if let Some((range, mask)) = found {
            masked.extend([&text[copied..range.start], mask]);
            copied = range.end;
        }
    }
    if copied == 0 { text.into() } else { (masked + &text[copied..]).into() }
}

/// The length of the random part of a token, if `rest` starts with one.
fn token_length(prefix: &str, rest: &str, shortest: usize) -> Option<usize> {
    const LONGEST: usize = 1000;
    let is_part = |byte: &u8| {
        byte.is_ascii_alphanumeric() || b"_-".contains(byte) || (*byte == b'/' && prefix.ends_with('/'))
    };
    let body = &rest.as_bytes()[..rest.bytes().take(LONGEST).take_while(is_part).count()];
    // This leaves out `ghp_xxxx…`, and names such as `npm_config_…`.
    let longest_run = || body.split(|byte| !byte.is_ascii_alphanumeric()).map(<[u8]>::len).max().unwrap_or(0);
    let looks_random = || {
        body.iter().collect::<HashSet<_>>().len() >= 10
            && body.iter().any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
            && (prefix != "npm_" || longest_run() >= shortest)
    };
    (body.len() >= shortest && looks_random()).then_some(body.len())
}

/// Where the password is, in what follows the `://` of a URL.
fn password(rest: &str) -> Option<std::ops::Range<usize>> {
    let rest = &rest[..rest.floor_char_boundary(1000)];
    let authority = rest.split(|c: char| c.is_whitespace() || "/?#\"'`".contains(c)).next()?;
    let (user, password) = authority.rsplit_once('@')?.0.split_once(':')?;
    let word = password.to_lowercase();
    let is_placeholder = password.len() < 4
        || password == user
        || password.starts_with(['$', '%', '*', '<', '['])
        || password.contains(['{', '}'])
        || (PLACEHOLDERS.iter().any(|known| word.contains(known))
            && !word.contains(|c: char| c.is_ascii_digit()));
    (!is_placeholder).then(|| user.len() + 1..user.len() + 1 + password.len())
}

/// Masks the lines of private keys, in a text that arrives as whole lines. Each line stays a line, with whatever a
/// diff or a search has put before it.
#[derive(Debug, Default, Clone, Copy)]
pub struct KeyBlocks {
    /// How many more lines without key material are allowed before the block counts as over. 0 outside a block.
    slack: u8,
    /// The last line held key material, so this one may be its short remainder.
    follows_key: bool,
}

impl KeyBlocks {
    /// Room for the headers of an encrypted key.
    const SLACK: u8 = 5;

    pub fn mask<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        if self.slack == 0 && memmem::find(text.as_bytes(), b"PRIVATE KEY").is_none() {
            return text.into();
        }
        let lines: Vec<_> = text.split_inclusive('\n').collect();
        let headless = headless_key(&lines);
        let mask = |(index, line): (usize, &&'a str)| {
            if headless == Some(index) {
                self.slack = Self::SLACK;
            }
            self.mask_line(line)
        };
        let masked: String = lines.iter().enumerate().map(mask).collect();
        if masked == text { text.into() } else { masked.into() }
    }

    fn mask_line<'a>(&mut self, line: &'a str) -> Cow<'a, str> {
        // In JSON, a whole key is on one line, with `\n` between its parts.
        static MATERIAL: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"(^[+]|\\n)?[A-Za-z0-9+/]{40,}=*((\\r)?\\n[A-Za-z0-9+/]+=*)*";
            Regex::new(pattern).expect("the pattern is valid")
        });
        let header_end = KEY_HEADERS.iter().find_map(|header| Some(line.find(header)? + header.len()));
        let from = header_end.filter(|end| line[..*end].contains("BEGIN "));
        if from.is_none() && self.slack == 0 {
            return line.into();
        }
        let (before, body) = line.split_at(from.unwrap_or(0));
        let (body, after) = body.split_at(body.find("-----END").unwrap_or(body.len()));
        let masked = MATERIAL.replace_all(body, |found: &Captures| {
            [found.get(1).map_or("", |kept| kept.as_str()), KEY_MASK].concat()
        });
        let has_key = masked != body;
        let masked = if !has_key && self.follows_key && after.is_empty() {
            mask_remainder(body).into()
        } else {
            masked
        };
        self.follows_key = has_key && after.is_empty();
        self.slack = if has_key || from.is_some() { Self::SLACK } else { self.slack - 1 };
        if after.is_empty() {
            return [before, &masked].concat().into();
        }
        self.slack = 0;
        // Another key may follow on the same line.
        let rest = after
            .find("-----BEGIN")
            .map_or(after.into(), |next| after[..next].to_owned() + &self.mask_line(&after[next..]));
        [before, &masked, &rest].concat().into()
    }
}

/// Where a key starts whose first line has been cut off, as by `tail`.
fn headless_key(lines: &[&str]) -> Option<usize> {
    let end = lines.iter().position(|line| KEY_HEADERS.iter().any(|header| line.contains(header)))?;
    let is_material = |line: &&&str| {
        line.trim_end()
            .bytes()
            .rev()
            .take_while(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte))
            .count()
            >= 40
    };
    let last = end.checked_sub(1).filter(|_| lines[end].contains("-----END"))?;
    Some(last - lines[..last].iter().rev().take_while(is_material).count())
}

/// Masks the base64 at the end of a key's last line.
fn mask_remainder(line: &str) -> String {
    let text = line.trim_end();
    let start = text.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "+/=".contains(c)).len();
    let start = start + usize::from(start == 0 && text.starts_with('+'));
    if start == text.len() {
        line.to_owned()
    } else {
        [&line[..start], KEY_MASK, &line[text.len()..]].concat()
    }
}

/// Whether an environment variable is likely to hold a secret that can be masked without garbling ordinary text.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    let is_mixed = value.contains(char::is_alphabetic) && !value.chars().all(char::is_alphabetic);
    is_named_as_secret(name, value) && (value.len() >= 12 || (value.len() >= 8 && is_mixed))
}

/// Whether the name of a variable or a setting says that `value` is a secret.
pub fn is_named_as_secret(name: &str, value: &str) -> bool {
    const WORDS: &[&str] = &["KEY", "PAT", "PASS", "PWD", "AUTH", "DSN", "COOKIE", "WEBHOOK", "CREDENTIALS"];
    const ENDINGS: &[&str] = &["TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "APIKEY"];
    /// As a name's last word, these say that the value only describes or locates the secret.
    const ABOUT: &[&str] = &[
        "FILE", "PATH", "DIR", "SOCK", "ID", "NAME", "USER", "USERNAME", "TYPE", "METHOD", "HOST", "DOMAIN",
        "PROVIDER", "MODE",
    ];
    let name = name.to_uppercase();
    let words: Vec<_> = name.split(['_', '-', '.']).collect();
    let is_named =
        words.iter().any(|word| WORDS.contains(word) || ENDINGS.iter().any(|ending| word.ends_with(ending)))
            && !words.last().is_some_and(|last| ABOUT.contains(last))
            && name != "PWD"
            && !name.starts_with("GIT_CONFIG_");
    let is_path = value.starts_with(['~', '.'])
        || value.get(1..3) == Some(":\\")
        || (value.starts_with('/') && std::path::Path::new(value).exists());
    let is_plain_url = value.starts_with("http") && !words.contains(&"WEBHOOK") && !words.contains(&"DSN");
    let is_switch = ["", "0", "1", "true", "false"].contains(&value);
    is_named && !is_path && !is_plain_url && !is_switch
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secrets::{Secrets, StreamMask};

    /// Built here, so that no scanner takes this file for a leak.
    fn random(length: usize) -> String {
        let mut generator = fastrand::Rng::with_seed(length as u64);
        (0..length).map(|_| generator.alphanumeric()).collect()
    }

    #[test]
    fn secrets_are_masked_wherever_a_stream_splits_them() {
        let [token, line, rest] = [random(36), random(64), random(12)];
        let [begin, end] = ["BEGIN", "END"].map(|edge| format!("-----{edge} RSA PRIVATE KEY-----"));
        let cases = [
            (format!("t = \"ghp_{token}\";\n"), "t = \"[masked token]\";\n".into()),
            (format!("at db://app:{rest}@host/x"), "at db://app:[masked password]@host/x".into()),
            (
                format!("+{begin}\n+{line}\n+{rest}==\n+{end}\nafter\n"),
                format!("+{begin}\n+{KEY_MASK}\n+{KEY_MASK}\n+{end}\nafter\n"),
            ),
            (format!("k:1:{begin}\r\nk:2:{line}\r\n"), format!("k:1:{begin}\r\nk:2:{KEY_MASK}\r\n")),
            (
                format!(r#"{{"key": "{begin}\n{line}\n{rest}\n{end}\n"}}"#),
                format!(r#"{{"key": "{begin}\n{KEY_MASK}\n{end}\n"}}"#),
            ),
        ];
        for (text, expected) in cases {
            assert_eq!(Secrets::default().mask_found(&text), expected);
            assert_eq!(Secrets::default().mask_found(&expected), expected);
            for at in 0..text.len() {
                let mut mask = StreamMask::for_output(Default::default());
                let shown = [mask.push(&text[..at]), mask.push(&text[at..])].concat();
                assert_eq!(shown + &mask.finish(), expected, "split at {at}");
            }
        }
    }

    #[test]
    fn the_end_of_a_key_is_masked_without_its_start() {
        let text = format!("{0}\n{0}\nAb==\n-----END PRIVATE KEY-----\n", random(64));
        assert_eq!(Secrets::default().mask_found(&text).matches(KEY_MASK).count(), 3);
    }

    #[test]
    fn source_code_and_placeholders_are_left_alone() {
        let text = r#"if pem.starts_with("-----BEGIN PRIVATE KEY-----") {
            return parse_the_key_with_a_rather_long_function_name(pem);
        }
        ghp_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx npm_package_dependencies_typescript_eslint_plugin_v2 sk-ant-...
        postgres://postgres:postgres@db https://user:password@host redis://:${PASS}@cache https://u:<token>@h
        http://localhost:3000?email=someone@example.com ssh://git@host:22/x http://host:8080/@me f"amqp://{user}:{password}@mq""#;
        assert_eq!(Secrets::default().mask_found(text), text);
    }

    #[test]
    fn a_variable_is_judged_by_its_name_and_its_value() {
        let value = random(20);
        for name in
            ["GH_PAT", "MYSQL_PWD", "PGPASSWORD", "SLACK_WEBHOOK", "GITHUB_TOKEN", "aws_secret_access_key"]
        {
            assert!(is_secret_variable(name, &value), "{name}");
        }
        let harmless = [
            ("PWD", "/"),
            ("PATH", &value),
            ("AWS_ACCESS_KEY_ID", &value),
            ("PGPASSWORD", "postgres"),
            ("SSH_AUTH_SOCK", &value),
            ("AUTH_URL", "https://example.com"),
        ];
        for (name, value) in harmless {
            assert!(!is_secret_variable(name, value), "{name}");
        }
    }
}
