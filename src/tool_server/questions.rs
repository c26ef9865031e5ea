//! Questions as forms for the client to show, which the protocol calls elicitation.

use rmcp::model::{ElicitRequest, ElicitRequestParams};
use rmcp::service::{RequestContext, RoleServer};
use serde_json::{Value, json};

use crate::output::revealed;
use crate::protocol::{Action, Answer, Question};

const FIELD: &str = "allow";
const ONCE: &str = "once";
const FOR_RUN: &str = "run";
const ALWAYS: &str = "always";

pub fn can_ask(context: &RequestContext<RoleServer>) -> bool {
    let modes = context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
    // A client that names no mode has forms.
    modes.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
}

pub fn request(question: &Question) -> ElicitRequest {
    let subject = match &question.call.action {
        Action::Command { command, shell, folder, .. } => {
            format!("Run this in {shell}, in {folder}{}?\n\n{command}", question.manner_phrase())
        }
        Action::Edit { path, diff, .. } => format!("Change {path}?\n\n{diff}"),
        action => format!("Allow this?\n\n{}: {}", action.heading().0, action.heading().1),
    };
    let message = revealed(&format!("{subject}\n\n{}", question.reasons.join("\n"))).to_string();
    let offers = [
        (ONCE, Some("Allow once")),
        (FOR_RUN, question.for_run.as_deref()),
        (ALWAYS, question.always.as_deref()),
    ];
    let (values, names): (Vec<_>, Vec<_>) =
        offers.into_iter().filter_map(|(value, name)| Some((value, name?))).unzip();
    let mut schema = json!({"type": "object", "properties": {}});
    if values.len() > 1 {
        // Every version of the protocol takes this way of naming the values.
        schema["properties"][FIELD] =
            json!({"type": "string", "title": "Allow", "enum": values, "enumNames": names, "default": ONCE});
    }
    let requested_schema = serde_json::from_value(schema).expect("the schema has the protocol's form");
    ElicitRequest::new(ElicitRequestParams::FormElicitationParams { meta: None, message, requested_schema })
}

pub fn answer(result: &Value) -> Answer {
    match result["content"][FIELD].as_str() {
        _ if result["action"] != "accept" => Answer::No { note: None },
        Some(FOR_RUN) => Answer::ForRun,
        Some(ALWAYS) => Answer::Always,
        _ => Answer::Once,
    }
}
