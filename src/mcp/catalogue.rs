//! What the model is told of the servers' tools. Past a budget, it finds them by searching.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use rmcp::model::Tool;
use serde_json::json;

use super::schema::Parameters;
use super::{Mcp, Server};
use crate::files;
use crate::output::first_line;
use crate::protocol::ToolSpec;

pub const SEARCH_TOOL: &str = "find_mcp_tools";
/// Every request carries the tools of as many servers as fit both of these, the smallest servers first.
const BUDGET_TOOLS: usize = 40;
const BUDGET_BYTES: usize = 24_000;
const MOST_MATCHES: usize = 8;
/// Of the tools that have been found, requests carry only this many of the latest.
const MOST_FOUND: usize = 24;
const LONGEST_TEXT: usize = 4000;

/// How the providers that do not name a tool point to it.
static TOOL_INDEX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:tools\[0\]\.function_?[dD]eclarations|tools)[.\[]([0-9]+)").expect("the pattern is valid")
});

/// What one server offers.
#[derive(Default)]
pub struct Offer {
    /// Each under the name that the model knows it by.
    pub tools: BTreeMap<String, Offered>,
    pub instructions: Option<String>,
}

pub struct Offered {
    pub own_name: String,
    description: String,
    pub parameters: Parameters,
    bytes: usize,
}

impl Offer {
    /// Also returns a sentence for each tool that has to be left out.
    pub fn new(server: &str, tools: Vec<Tool>, instructions: Option<&str>) -> (Self, Vec<String>) {
        let mut offer = Self { instructions: instructions.map(bounded), ..Self::default() };
        let mut problems = Vec::new();
        for tool in tools {
            match Parameters::adapt(&tool.input_schema) {
                Ok(parameters) => {
                    let description = bounded(tool.description.as_deref().unwrap_or_default());
                    let bytes = description.len() + parameters.schema.to_string().len();
                    let offered = Offered { own_name: tool.name.to_string(), description, parameters, bytes };
                    offer.tools.insert(tool_name(server, &tool.name), offered);
                }
                Err(reason) => problems.push(format!("has a tool that is left out, {}: {reason}", tool.name)),
            }
        }
        (offer, problems)
    }

    pub fn summary(&self) -> String {
        match self.tools.len() {
            0 => "no tools".into(),
            count => format!("{count} tools ({})", self.names(300)),
        }
    }

    fn names(&self, most_chars: usize) -> String {
        first_line(
            &self.tools.values().map(|tool| &*tool.own_name).collect::<Vec<_>>().join(", "),
            most_chars,
        )
    }

    fn bytes(&self) -> usize {
        self.tools.values().map(|tool| tool.bytes).sum()
    }
}

impl Offered {
    fn spec(&self, name: &str) -> ToolSpec {
        ToolSpec {
            name: name.to_owned(),
            description: self.description.clone(),
            parameters: self.parameters.schema.clone(),
        }
    }
}

type Offers<'a> = Vec<(&'a String, &'a Offer)>;

/// Divides the servers into those that fit the budget and those that do not.
fn divide(servers: &BTreeMap<String, Server>) -> (Offers<'_>, Offers<'_>) {
    let mut offers: Offers = servers.iter().map(|(name, server)| (name, &server.offer)).collect();
    offers.sort_by_key(|(_, offer)| offer.bytes());
    let (mut tools, mut bytes) = (0, 0);
    offers.into_iter().partition(|(_, offer)| {
        tools += offer.tools.len();
        bytes += offer.bytes();
        tools <= BUDGET_TOOLS && bytes <= BUDGET_BYTES
    })
}

impl Mcp {
    pub fn specs(&self) -> Vec<ToolSpec> {
        let servers = self.servers.borrow();
        let (direct, searched) = divide(&servers);
        let direct = direct.iter().flat_map(|(_, offer)| &offer.tools).map(|(name, tool)| tool.spec(name));
        let found = self.found.lock();
        let found = found.iter().filter_map(|name| {
            Some(searched.iter().find_map(|(_, offer)| offer.tools.get(name))?.spec(name))
        });
        direct.chain((!searched.is_empty()).then(|| search_spec(&searched))).chain(found).collect()
    }

    /// What the servers say of how to use them, under headings, ready to follow the prompt.
    pub fn instructions(&self) -> String {
        let servers = self.servers.borrow();
        let section = |(name, server): (&String, &Server)| {
            let text = server.offer.instructions.as_ref().filter(|text| !text.trim().is_empty())?;
            Some(format!("\n\n# What the MCP server {name} says of its tools\n{}", text.trim()))
        };
        servers.iter().filter_map(section).collect()
    }

    pub fn has_tool(&self, name: &str) -> bool {
        let servers = self.servers.borrow();
        servers.values().any(|server| server.offer.tools.contains_key(name))
            || (name == SEARCH_TOOL && !servers.is_empty())
    }

    /// Has later requests carry the tools that match `query` best, and names those.
    pub(super) fn search(&self, query: &str) -> String {
        let query = query.to_lowercase();
        let words: Vec<_> = query.split([' ', ',']).filter(|word| !word.is_empty()).collect();
        let servers = self.servers.borrow();
        let score = |name: &str, tool: &Offered| {
            let [name, own, description] = [name, &tool.own_name, &tool.description].map(str::to_lowercase);
            let of_word = |word: &&str| {
                100 * usize::from(own == *word || name == *word)
                    + 3 * usize::from(name.contains(word))
                    + usize::from(description.contains(word))
            };
            words.iter().map(of_word).sum::<usize>()
        };
        let tools = servers.values().flat_map(|server| &server.offer.tools);
        let mut matches: Vec<_> = tools.map(|(name, tool)| (score(name, tool), name, tool)).collect();
        matches.retain(|(score, ..)| *score > 0);
        matches.sort_by_key(|(score, ..)| std::cmp::Reverse(*score));
        if matches.is_empty() {
            return "No tool matches. Try other words, or a name from this tool's description.".into();
        }
        let mut text = "You can now call:".to_owned();
        let mut found = self.found.lock();
        for (_, name, tool) in matches.iter().take(MOST_MATCHES) {
            text += &format!("\n{name}: {}", first_line(&tool.description, 200));
            found.retain(|known| known != *name);
            found.push((*name).clone());
        }
        let surplus = found.len().saturating_sub(MOST_FOUND);
        found.drain(..surplus);
        if matches.len() > MOST_MATCHES {
            text += &format!(
                "\n{} more match less well. Search for a name to get one.",
                matches.len() - MOST_MATCHES
            );
        }
        text
    }

    /// Stops offering the tool whose schema a provider's `rejection` is about. `sent` are the request's tools. Returns
    /// false if it is about none of ours.
    pub fn leave_out(&self, rejection: &str, sent: &[ToolSpec]) -> bool {
        if !["schema", "parameters"].iter().any(|word| rejection.to_lowercase().contains(word)) {
            return false;
        }
        let named =
            sent.iter().filter(|tool| rejection.contains(&tool.name)).max_by_key(|tool| tool.name.len());
        let numbered = || sent.get(TOOL_INDEX.captures(rejection)?[1].parse::<usize>().ok()?);
        let Some(ToolSpec { name, .. }) = named.or_else(numbered) else { return false };
        self.servers.send_if_modified(|servers| {
            let removed =
                servers.iter_mut().find_map(|(server, it)| Some((server, it.offer.tools.remove(name)?)));
            let warn = |(server, tool): &(&String, Offered)| {
                self.warn(server, &format!("has a tool that is left out, {}: {rejection}", tool.own_name))
            };
            removed.inspect(warn).is_some()
        })
    }
}

fn search_spec(offers: &Offers) -> ToolSpec {
    let line = |(name, offer): &(&String, &Offer)| {
        format!("\n{name} ({}): {}", offer.tools.len(), offer.names(LONGEST_TEXT / offers.len()))
    };
    let listing: String = offers.iter().map(line).collect();
    let query = json!({"type": "string", "description": "Names of tools, or words for what you want to do"});
    ToolSpec {
        name: SEARCH_TOOL.into(),
        description: format!(
            "Finds tools of these servers, which you can call from your next reply on.{listing}"
        ),
        parameters: json!({"type": "object", "properties": {"query": query}, "required": ["query"]}).into(),
    }
}

fn bounded(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(LONGEST_TEXT)];
    if kept.len() < text.len() { format!("{kept}… [the rest is left out]") } else { kept.to_owned() }
}

/// Providers accept only short names of plain characters. A name that had to change is kept unique by a digest.
pub(super) fn plain_name(name: &str) -> String {
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-', "_");
    if plain == name && (1..=64).contains(&name.len()) {
        plain
    } else {
        format!("{plain:.57}_{:.6}", files::digest(name))
    }
}

fn tool_name(server: &str, tool: &str) -> String {
    plain_name(&format!("mcp__{server}__{tool}"))
}
