//! How an MCP server is described, in settings and in a project's `.mcp.json`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::layer;

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\$\{|\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}").expect("the pattern is valid")
});

/// It has `command` or `url`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct McpServer {
    #[serde(rename = "type")]
    pub transport: Option<String>,
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<String>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// `None` for all of them.
    #[serde(alias = "enabled_tools", alias = "enabledTools")]
    pub enabled_tools: Option<Vec<String>>,
    pub disabled: bool,
    pub oauth: OAuthClient,
    /// Other agents have keys of their own, which are no reason not to start.
    #[serde(flatten)]
    pub unknown: Table,
    /// An editor has already put the variables in.
    #[serde(skip)]
    pub is_literal: bool,
}

/// Who peri says it is when it signs in to a server. With none of this, it registers itself there.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct OAuthClient {
    #[serde(alias = "clientId")]
    pub client_id: Option<String>,
    #[serde(alias = "clientSecret")]
    pub client_secret: Option<String>,
    #[serde(alias = "clientMetadataUrl")]
    pub client_metadata_url: Option<String>,
    /// 0 for any free one.
    #[serde(alias = "callbackPort")]
    pub callback_port: u16,
}

impl McpServer {
    /// Replaces `${VAR}` and `${VAR:-default}`. The error is the name of a variable that is not set.
    pub fn with_variables(mut self) -> Result<Self, String> {
        let mut missing = None;
        let OAuthClient { client_id, client_secret, .. } = &mut self.oauth;
        let single =
            [&mut self.command, &mut self.cwd, &mut self.url, client_id, client_secret].into_iter().flatten();
        let texts =
            single.chain(&mut self.args).chain(self.env.values_mut()).chain(self.headers.values_mut());
        for text in texts.filter(|text| !self.is_literal && text.contains("${")) {
            let value = |found: &Captures| {
                let Some(name) = found.get(1).map(|name| name.as_str()) else { return "${".to_owned() };
                match (std::env::var(name).ok(), found.get(2)) {
                    (value, Some(default)) => {
                        value.filter(|value| !value.is_empty()).unwrap_or(default.as_str().into())
                    }
                    (Some(value), None) => value,
                    (None, None) => missing.get_or_insert(name.to_owned()).clone(),
                }
            };
            *text = VARIABLE.replace_all(text, value).into_owned();
        }
        missing.map_or(Ok(self), Err)
    }
}

/// The servers in a `.mcp.json`, and a sentence for each thing in it that was skipped.
pub fn read_json(path: &Path) -> (Table, Vec<String>) {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct File {
        mcp_servers: BTreeMap<String, serde_json::Value>,
    }
    let (mut servers, mut problems) = (Table::new(), Vec::new());
    let listed =
        layer::read_text(path).map_err(|error| error.to_string()).and_then(|text| match text.trim() {
            "" => Ok(BTreeMap::new()),
            text => serde_json::from_str(text)
                .map(|file: File| file.mcp_servers)
                .map_err(|error| error.to_string()),
        });
    let listed =
        listed.inspect_err(|error| problems.push(format!("{} is not used: {error}", path.display())));
    for (name, mut server) in listed.unwrap_or_default() {
        server.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        let checked = McpServer::deserialize(&server).and_then(|_| Value::deserialize(&server));
        match checked {
            Ok(server) => drop(servers.insert(name, server)),
            Err(error) => {
                problems.push(format!("The MCP server {name} in {} is not used: {error}", path.display()))
            }
        }
    }
    (servers, problems)
}
