//! The fields between two `---` lines at the top of a Markdown file.
//!
//! Much published front matter is not valid YAML, such as `description: Use when: asked`, so this reads lines instead.

use std::collections::BTreeMap;

/// Each top-level field as one line of text, by its name in lower case with hyphens.
pub type Fields = BTreeMap<String, String>;

/// Returns the fields and the text after them.
pub fn split(text: &str) -> (Fields, &str) {
    let mut lines = text.trim_start().split_inclusive('\n');
    let mut rest = text.trim_start();
    let mut next = || lines.next().inspect(|line| rest = &rest[line.len()..]);
    if next().is_none_or(|first| first.trim() != "---") {
        return (Fields::new(), text);
    }
    let mut fields: Vec<(String, String)> = Vec::new();
    let mut margin = None;
    loop {
        let Some(line) = next() else { return (Fields::new(), text) };
        let (content, indent) = (line.trim(), line.len() - line.trim_start().len());
        let is_name = |name: &str| name.trim_end().chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        let is_top_level = indent <= margin.unwrap_or(indent);
        match content.split_once(':').filter(|(name, _)| is_top_level && is_name(name)) {
            _ if is_top_level && content == "---" => break,
            _ if content.is_empty() || (is_top_level && content.starts_with('#')) => {}
            Some((name, value)) => {
                margin.get_or_insert(indent);
                let is_block = value.trim().starts_with(['>', '|']) && value.trim().len() <= 3;
                let value = if is_block { "" } else { value };
                fields.push((name.trim_end().to_lowercase().replace('_', "-"), value.to_owned()));
            }
            None => fields.last_mut().into_iter().for_each(|(_, value)| value.extend([" ", content])),
        }
    }
    (fields.into_iter().map(|(name, value)| (name, unquoted(value.trim()))).collect(), rest)
}

fn unquoted(value: &str) -> String {
    match value.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        Some(inside) => inside.replace("''", "'"),
        None => serde_json::from_str(value)
            .map_or_else(|_| value.to_owned(), |text: String| text.replace('\n', " ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_writing_a_field_gives_the_same_text() {
        for fields in [
            "description: It's for: PDFs",
            "Description:It's for: PDFs  ",
            "description: \"It's for: PDFs\"\nmetadata:\n  description: other",
            "# note\ndescription: 'It''s for: PDFs'",
            "description: >-\n  It's\n\n  for: PDFs\nname: x",
            "  description: |\n\t\t\tIt's for: PDFs",
            "description:\n  It's for: PDFs",
        ] {
            let text = format!("\n--- \n{fields}\n---\nBody\n---\n");
            let (found, body) = split(&text);
            assert_eq!((found["description"].as_str(), body), ("It's for: PDFs", "Body\n---\n"), "{fields}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn the_body_is_the_end_of_the_text(text in "(---|\n| |:|>|'|\"|é|\u{2003}|a){0,24}") {
            proptest::prop_assert!(text.ends_with(split(&text).1));
        }
    }
}
