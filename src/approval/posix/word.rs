//! Reads one word of a POSIX command.

use tree_sitter::Node;

use super::{DEEPEST, Walker, children};
use crate::approval::part::{Kind, Route, Word};

/// A word as it is built up from its pieces.
#[derive(Default)]
struct Spelling {
    text: String,
    /// The same, with quoted glob characters escaped.
    pattern: String,
    is_glob: bool,
    has_brace: bool,
    is_unknown: bool,
    /// It holds syntax that the grammar passed as plain text.
    is_suspect: bool,
}

impl Spelling {
    fn quoted(&mut self, text: &str) {
        self.text += text;
        // `?` stands in for a quoted glob character: it matches that and more.
        self.pattern.extend(text.chars().map(|c| if "*[]".contains(c) { '?' } else { c }));
    }

    fn bare(&mut self, text: &str) {
        let mut chars = text.chars();
        while let Some(c) = chars.next() {
            match c {
                '\\' => match chars.next() {
                    Some('\n') | None => self.is_suspect = true,
                    Some(escaped) => self.quoted(escaped.encode_utf8(&mut [0; 4])),
                },
                '$' | '`' | '(' | ')' | '<' | '>' | '|' | '&' | ';' | '\'' | '"' | ' ' | '\t' | '\n' => {
                    self.is_suspect = true
                }
                _ => {
                    self.is_glob |= "*?[".contains(c);
                    self.has_brace |= c == '{';
                    self.text.push(c);
                    self.pattern.push(c);
                }
            }
        }
    }

    fn double_quoted(&mut self, text: &str) {
        let mut chars = text.chars().peekable();
        while let Some(c) = chars.next() {
            match c {
                '\\' if chars.next_if_eq(&'\n').is_some() => self.is_suspect = true,
                '\\' => self.quoted(
                    chars.next_if(|next| "$`\"\\".contains(*next)).unwrap_or('\\').encode_utf8(&mut [0; 4]),
                ),
                // A dollar that ends a pattern starts no expansion.
                '$' if chars.peek().is_none_or(|next| "|) /".contains(*next)) => self.quoted("$"),
                '$' | '`' | '"' => self.is_suspect = true,
                _ => self.quoted(c.encode_utf8(&mut [0; 4])),
            }
        }
    }
}

impl Walker<'_> {
    pub(super) fn word(&mut self, node: Node, here: &[Route]) -> Word {
        let (mut spelling, source) = (Spelling::default(), self.source(node));
        self.spell(node, &mut spelling, here);
        if spelling.is_suspect || source.starts_with('#') {
            self.script.not_understood(source);
        }
        let expands_braces =
            spelling.has_brace && (spelling.text.contains(',') || spelling.text.contains(".."));
        // zsh expands `=name` to a program's path, and `~name` is another user's home.
        if spelling.is_unknown
            || spelling.is_suspect
            || expands_braces
            || (source.starts_with('=') && source.len() > 2)
        {
            Word::Unknown
        } else if source.replace("''", "").replace("\"\"", "").starts_with('~') {
            let is_own_home = (source == "~" || source.starts_with("~/")) && !spelling.is_glob;
            if is_own_home { Word::Home(spelling.text[1..].to_owned()) } else { Word::Unknown }
        } else if spelling.is_glob {
            Word::Glob(spelling.pattern)
        } else {
            Word::Literal(spelling.text)
        }
    }

    fn spell(&mut self, node: Node, spelling: &mut Spelling, here: &[Route]) {
        let source = self.source(node);
        match node.kind() {
            "word" | "number" | "==" | "brace_expression" => spelling.bare(source),
            "raw_string" => spelling.quoted(source.trim_matches('\'')),
            "command_name" | "concatenation" => {
                let pieces = children(node);
                spelling.is_suspect |=
                    pieces.iter().map(|piece| piece.byte_range().len()).sum::<usize>() != source.len();
                pieces.into_iter().for_each(|piece| self.spell(piece, spelling, here));
            }
            "string" if source.len() >= 2 && source.starts_with('"') => {
                let mut at = node.start_byte() + 1;
                for piece in children(node)
                    .into_iter()
                    .filter(|piece| piece.is_named() && piece.kind() != "string_content")
                {
                    spelling.double_quoted(self.text.get(at..piece.start_byte()).unwrap_or("`"));
                    self.spell(piece, spelling, here);
                    at = piece.end_byte();
                }
                spelling.double_quoted(self.text.get(at..node.end_byte() - 1).unwrap_or("`"));
            }
            _ => {
                spelling.is_unknown = true;
                self.expansion(node, here);
            }
        }
    }

    fn expansion(&mut self, node: Node, here: &[Route]) {
        // Inside double quotes the grammar counts the blanks before an expansion as part of it.
        let source = self.source(node).trim_start();
        let name = source.trim_start_matches(['$', '{']).trim_end_matches('}');
        let is_name = name == "?"
            || (!name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'));
        match node.kind() {
            // zsh evaluates a subscript that follows.
            "simple_expansion" | "expansion" if is_name && !self.text[node.end_byte()..].starts_with('[') => {
                self.script.add(source, Kind::Expansion { name: name.to_owned() }, here);
            }
            "arithmetic_expansion"
                if source.starts_with("$((")
                    && source[1..].chars().all(|c| c.is_ascii_digit() || " +-*/%&()".contains(c)) => {}
            "command_substitution" | "process_substitution"
                if (source.starts_with("$(") || source.starts_with("<("))
                    && !source.starts_with("$((")
                    && self.depth < DEEPEST =>
            {
                self.depth += 1;
                self.sequence(node, here);
                self.depth -= 1;
            }
            _ => self.unknown(node, here),
        }
    }
}

/// A test of plain words. The grammar takes a redirection in `[ ]` for a comparison, and `-eq` evaluates its operands.
pub fn is_plain_test(source: &str) -> bool {
    let words: Vec<_> = source.split(' ').collect();
    let is_plain = |word: &&str| match word.strip_prefix('-') {
        Some(operator) => ["e", "f", "d", "s", "x", "r", "w", "L", "n", "z"].contains(&operator),
        None => {
            let unquoted = word.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(word);
            unquoted.chars().all(|c| c.is_alphanumeric() || "_./-=!".contains(c))
                && !unquoted.starts_with('-')
        }
    };
    matches!(&words[..], ["[", inner @ .., "]"] | ["[[", inner @ .., "]]"] if inner.iter().all(is_plain))
}

/// Whether nothing in the body is expanded, and it ends where the shell will end it.
pub fn is_inert_heredoc(text: &str, node: Node) -> bool {
    let piece = |kind| children(node).into_iter().find(|child| child.kind() == kind);
    let Some((start, end)) = piece("heredoc_start").zip(piece("heredoc_end")) else { return false };
    let opening = &text[start.byte_range()];
    let unquoted = ['\'', '"'].iter().find_map(|&quote| opening.strip_prefix(quote)?.strip_suffix(quote));
    let delimiter = unquoted.unwrap_or(opening);
    let Some((first_line, rest)) = text[start.end_byte()..].split_once('\n') else { return false };
    let body: usize =
        rest.split_inclusive('\n').take_while(|line| line.trim() != delimiter).map(str::len).sum();
    let body_start = text.len() - rest.len();
    piece("<<").is_some()
        && delimiter.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !first_line.contains(['\\', '\'', '"', '<', '(', '`'])
        && body_start + body == end.start_byte()
        && rest[body..].lines().next() == Some(delimiter)
        && (unquoted.is_some() || !rest[..body].contains(['$', '`', '\\']))
}
