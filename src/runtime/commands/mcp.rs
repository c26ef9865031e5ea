//! `/mcp`.

use super::{Done, Name, split, usage};
use crate::protocol::Level;
use crate::runtime::State;

pub async fn run(state: &State, arguments: &str) -> Done {
    let text = match split(arguments) {
        (verb, "") if verb.is_empty() => overview(state),
        (_, "") => return usage(Name::Mcp),
        (verb, name) if verb == "login" => state.mcp.sign_in(name).await?,
        (verb, name) if verb == "restart" => state.mcp.restart(name).await?,
        (verb, name) if verb == "logout" => {
            state.mcp.sign_out(name).map(|()| format!("The tokens for {name} have been removed."))?
        }
        _ => return usage(Name::Mcp),
    };
    state.say(Level::Info, text);
    Ok(())
}

fn overview(state: &State) -> String {
    let mut lines = state.mcp.describe();
    let untrusted = state.settings.untrusted();
    lines.extend(
        untrusted.iter().map(|(path, _)| format!("Any servers in {} wait for /trust.", path.display())),
    );
    lines.extend(state.settings.problems().iter().cloned());
    if lines.is_empty() {
        return "No MCP server is set up. Add one under mcp-servers in settings.toml, or in .mcp.json."
            .into();
    }
    lines.join("\n")
}

pub fn choices(state: &State) -> Vec<(String, String)> {
    let of_server = |(name, is_hosted): (String, bool)| {
        let verbs: &[_] = if is_hosted { &["login", "logout", "restart"] } else { &["restart"] };
        verbs.iter().map(move |verb| (format!("{verb} {name}"), String::new()))
    };
    state.mcp.names().into_iter().flat_map(of_server).collect()
}
