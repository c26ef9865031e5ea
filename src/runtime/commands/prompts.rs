//! The slash commands that are messages: `/init`, skills and the user's own commands.

use std::sync::Arc;

use super::{COMMANDS, Name, parse, split};
use crate::guidance::Guidance;
use crate::output::first_line;
use crate::protocol::{Event, Level, PromptInfo};
use crate::runtime::State;

const INIT: &str = "Write an AGENTS.md for this project, or improve the one that it has. First read its README, its build \
    files, its CI and any instructions for other agents. Give the exact commands that build, test (one test too) and lint \
    it, where things are, and the conventions that a newcomer would get wrong. Keep it under 60 lines, and put in only \
    what you have checked.";

/// Reads the instructions, skills and commands afresh, and says what was found.
pub async fn load_guidance(state: &State) {
    let backend = state.tools.backend();
    let mut guidance = Guidance::load(backend, state.places.config.clone()).await;
    for command in COMMANDS {
        let is_hidden = guidance.prompts.get(command.name).is_some_and(|own| own.skill_folder.is_none());
        if let Some(own) = is_hidden.then(|| guidance.prompts.remove(command.name)).flatten() {
            guidance.problems.push(format!(
                "{} is not used: /{} is built in",
                own.path.display(),
                command.name
            ));
        }
    }
    guidance.problems.iter().for_each(|problem| state.say(Level::Warning, problem));
    if let Some(summary) = guidance.summary(backend.workspace().as_ref())
        && state.is_attended()
        && !state.is_in_editor()
    {
        state.say(Level::Info, summary);
    }
    state.sandbox.show_skills(guidance.skill_folders());
    state.guidance.send_replace(Arc::new(guidance));
    if let prompts @ [_, ..] = &offered(state)[..] {
        state.events.send(Event::Prompts { prompts: prompts.into() });
    }
}

/// Those that no built-in command hides.
pub fn offered(state: &State) -> Vec<PromptInfo> {
    let guidance = state.guidance.borrow();
    let free = guidance.prompts.iter().filter(|(name, _)| super::built_in(name).is_none());
    free.map(|(name, prompt)| PromptInfo {
        name: name.clone(),
        description: first_line(&prompt.description, 200),
        arguments: prompt.argument_hint.clone(),
    })
    .collect()
}

/// A slash line that is for the model.
pub struct ForModel {
    /// What its command stands for. `None` if the line only looks like a command.
    pub expansion: Option<String>,
}

pub fn for_model(state: &State, line: &str) -> Option<ForModel> {
    let (name, arguments) = split(line.strip_prefix('/')?);
    let own = state.guidance.borrow().prompts.get(&name).map(|prompt| {
        let folder =
            prompt.skill_folder.iter().map(|folder| format!(", whose paths start at {}", folder.display()));
        format!("/{name} stands for this{}:\n\n{}", folder.collect::<String>(), prompt.expand(arguments))
    });
    let expansion = match (super::built_in(&name), own) {
        _ if parse(line).is_ok_and(|(command, _)| command.id == Name::Init) => Some(INIT.to_owned()),
        (None, Some(own)) => Some(state.secrets.mask_found(&own).into_owned()),
        // A turn's last line names these, and `exec` has no other commands.
        _ if parse(line).is_ok_and(|(command, arguments)| {
            matches!(
                (command.id, arguments),
                (Name::Diff, "all") | (Name::Diff | Name::Undo | Name::Redo, "" | "jobs")
            )
        }) =>
        {
            return None;
        }
        _ if !state.tools.outlives_turn() => None,
        (None, None)
            if !arguments.is_empty() && std::path::Path::new(line.split_whitespace().next()?).exists() =>
        {
            None
        }
        _ => return None,
    };
    Some(ForModel { expansion })
}

pub fn list_skills(state: &State) -> String {
    let guidance = state.guidance.borrow();
    let lines: Vec<_> = (guidance.skills())
        .map(|(name, skill)| {
            format!("/{name}  {}\n  {}", first_line(&skill.description, 160), skill.path.display())
        })
        .collect();
    if lines.is_empty() {
        return "There are no skills. Add one as .agents/skills/NAME/SKILL.md, here or in your home folder."
            .into();
    }
    lines.join("\n")
}
