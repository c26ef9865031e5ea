//! Secrets among the names and values of an environment, a `.env` file or a configuration file.

use super::recognise::{is_named_as_secret, is_secret_variable};
use super::{SHORTEST_KEY, Secrets};

const WITHHELD: &str = "# peri's sandbox has withheld a line that holds a secret";

/// Whether a variable or a setting is likely to be a secret, by its name or by the form of its value.
pub fn is_secret_setting(name: &str, value: &str) -> bool {
    is_named_as_secret(name, value) || Secrets::default().mask_found(value) != value
}

/// The name and the value that a line sets, in the common syntaxes: `a=b`, `"a": "b"`, `export A=b` and `set -x A b`.
fn setting(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    let in_fish = line.strip_prefix("set -").and_then(|rest| rest.split_once(' ')?.1.split_once(' '));
    let (name, value) = in_fish.or_else(|| line.split_once('=')).or_else(|| line.split_once(':'))?;
    let name = name.trim().trim_matches(['"', '\'']).rsplit([' ', ':', '"']).next()?;
    let value = value.trim();
    let quoted = value.strip_prefix(['"', '\'']).and_then(|rest| rest.split(['"', '\'']).next());
    Some((name, quoted.unwrap_or_else(|| value.split(" #").next().unwrap_or_default().trim_end())))
}

/// Returns a configuration file's text without its secrets, or `None` if it has none.
pub fn without_secrets(text: &str) -> Option<String> {
    let holds_secret = |line: &str| {
        let is_named = |(name, value): (&str, &str)| {
            // Such a value refers to a variable, or opens a table.
            !value.starts_with(['$', '{', '[']) && is_named_as_secret(name, value)
        };
        setting(line).is_some_and(is_named)
            || ["<password>", "<passphrase>"].iter().any(|tag| line.contains(tag))
            || line.to_lowercase().contains("authorization:")
    };
    let masked = Secrets::default().mask_found(text);
    let lines: Vec<_> =
        masked.split('\n').map(|line| if holds_secret(line) { WITHHELD } else { line }).collect();
    Some(lines.join("\n")).filter(|cleaned| cleaned != text)
}

impl Secrets {
    /// Adds the values in a `.env` file, or the like, that are named as secrets or look random.
    pub fn add_from_file(&self, text: &str) {
        let looks_random = |value: &str| {
            value.len() >= SHORTEST_KEY
                && value.contains(|c: char| c.is_ascii_digit())
                && value.contains(char::is_alphabetic)
                && !value.contains([' ', '.', ':'])
                && !value.starts_with('/')
        };
        for (name, value) in text.lines().filter_map(setting).take(1000) {
            if is_secret_variable(name, value) || looks_random(value) {
                self.insert(name, value);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_lines_with_secrets_are_withheld() {
        let secret = [
            "//registry.example/:_authToken=abc",
            "export GH_PAT='abc'",
            "set -gx SERVICE_TOKEN abc",
            "  \"apiKey\": \"abc\",",
            "oauth_token: abc",
            "signing.password=abc",
            "\textraheader = AUTHORIZATION: basic abc",
        ];
        for line in secret {
            assert_eq!(without_secrets(&format!("a=b\n{line}\n")), Some(format!("a=b\n{WITHHELD}\n")));
        }
        let harmless = "registry=https://registry.example/\nalways-auth=true\n_authToken=${NPM_TOKEN}\nsigningkey = 0AB1\n";
        assert_eq!(without_secrets(harmless), None);
    }

    #[test]
    fn the_secret_values_of_a_dotenv_file_are_masked() {
        let secrets = Secrets::default();
        secrets.add_from_file("export DB_PASSWORD=\"s3cret-pw\" # db\r\nX=a1b2c3d4e5f6g7\nNODE_ENV=development\nNAME=my-application\n");
        let text = "s3cret-pw a1b2c3d4e5f6g7 development my-application";
        assert_eq!(secrets.mask(text), "[masked DB_PASSWORD] [masked X] development my-application");
    }
}
