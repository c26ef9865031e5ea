//! Puts a server's question to the user. The protocol calls this elicitation.

use rmcp::model::{ElicitRequestParams, ElicitResult, ElicitationAction};
use serde_json::{Map, Value, json};

use super::Mcp;
use crate::protocol::{Action, Answer, ApprovalMode, Question};

impl Mcp {
    /// The user is shown the answer that the form's defaults make, and can send, edit or refuse it. With nobody to ask,
    /// only `--approve all` sends it.
    pub(super) async fn fill_in(&self, server: &str, request: ElicitRequestParams) -> ElicitResult {
        let declined = ElicitResult::new(ElicitationAction::Decline);
        let ElicitRequestParams::FormElicitationParams { message, requested_schema, .. } = request else {
            return declined;
        };
        let schema = json!(requested_schema);
        let is_required =
            |name: &str| schema["required"].as_array().is_some_and(|names| names.contains(&name.into()));
        let fields = || schema["properties"].as_object().into_iter().flatten();
        let start = |(name, field): (&String, &Value)| {
            Some((name.clone(), field.get("default").cloned().or(is_required(name).then_some(Value::Null))?))
        };
        let mut values: Map<_, _> = fields().filter_map(start).collect();
        let is_complete = |values: &Map<_, _>| !values.values().any(Value::is_null);
        let surroundings = &self.surroundings;
        if !surroundings.asker.is_attended() {
            if surroundings.settings.get().approve != ApprovalMode::All || !is_complete(&values) {
                self.warn(server, &format!("asked something, and nobody can answer: {message}"));
                return declined;
            }
            return accepted(values);
        }
        let mut reasons: Vec<_> =
            [format!("{server} asks: {message}")].into_iter().chain(fields().map(describe)).collect();
        let described = reasons.len();
        loop {
            let action =
                Action::Tool { name: format!("an answer to {server}"), detail: json!(values).to_string() };
            let question = surroundings.asker.question(action, "");
            let question = Question { reasons: reasons.clone(), is_editable: true, ..question };
            let edited = match surroundings.asker.ask(question, &surroundings.events).await {
                Some(Answer::No { note }) => {
                    self.update(server, |server| server.refusal_note = note);
                    return declined;
                }
                None => return declined,
                Some(Answer::Edited(text)) => serde_json::from_str(&text).map(|edited| values = edited),
                Some(_) => Ok(()),
            };
            reasons.truncate(described);
            reasons.push(match edited {
                Ok(()) if is_complete(&values) => return accepted(values),
                Ok(()) => "Edit the answer, and put a value in place of each null.".into(),
                Err(error) => format!("That was not a JSON object: {error}"),
            });
        }
    }
}

fn accepted(values: Map<String, Value>) -> ElicitResult {
    ElicitResult::new(ElicitationAction::Accept).with_content(values.into())
}

fn describe((name, field): (&String, &Value)) -> String {
    let kind = ["enum", "oneOf", "items", "type"].into_iter().find_map(|keyword| field.get(keyword));
    let meaning = field["description"].as_str().or(field["title"].as_str()).unwrap_or_default();
    format!("{name} ({}) {meaning}", kind.unwrap_or_default()).trim_end().to_owned()
}
