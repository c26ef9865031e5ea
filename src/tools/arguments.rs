//! Describes a tool's arguments to the model, and reads them as leniently as is unambiguous.

use std::time::Duration;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde::de::value::MapDeserializer;
use serde_json::{Map, Value};

use super::error::ToolError;
use crate::output::first_line;

/// What other agents' tools call an argument, which models write from habit, and peri's own name for it.
const ALIASES: &[(&str, &str)] = &[
    ("file_path", "path"),
    ("old_string", "old"),
    ("new_string", "new"),
    ("replace_all", "all"),
    ("cmd", "command"),
    ("workdir", "dir_path"),
    ("cwd", "dir_path"),
    ("timeout_ms", "timeout_seconds"),
    ("run_in_background", "is_background"),
    ("job_id", "task_id"),
];
/// Names that could mean more than one thing, the argument that was probably meant, and what is unclear.
const AMBIGUOUS: &[(&str, &str, &str)] = &[("timeout", "timeout_seconds", "has no unit")];

/// The JSON Schema of `T`, without the keywords that only cost tokens or that providers reject.
pub fn schema<T: JsonSchema>() -> Value {
    let simplify = |schema: &mut Schema| {
        for keyword in ["title", "format", "default", "minimum", "additionalProperties"] {
            schema.remove(keyword);
        }
        // An optional argument is left out rather than null.
        if let Some(Value::Array(types)) = schema.get("type") {
            schema.insert("type".into(), types[0].clone());
        }
    };
    let settings = SchemaSettings::default().with(|settings| {
        settings.meta_schema = None;
        settings.inline_subschemas = true;
    });
    settings
        .with_transform(RecursiveTransform(simplify))
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

pub fn parse<T: DeserializeOwned + JsonSchema>(arguments: &Map<String, Value>) -> Result<T, ToolError> {
    let exactly = |arguments: &Map<String, Value>| {
        let given = arguments.iter().map(|(name, value)| (name.as_str(), value));
        serde_path_to_error::deserialize(MapDeserializer::<_, serde_json::Error>::new(given))
            .map_err(|error| first_line(error.to_string().trim_start_matches(".: "), 400))
    };
    exactly(arguments)
        .or_else(|_| exactly(&normalise(arguments, &schema::<T>())?))
        .map_err(ToolError::Arguments)
}

/// Gives each argument the name and the type that `schema` has for it.
fn normalise(arguments: &Map<String, Value>, schema: &Value) -> Result<Map<String, Value>, String> {
    let properties = &schema["properties"];
    let is_known = |name: &str| properties.get(name).is_some();
    let mut normal = Map::new();
    // Models often send null for an argument that they mean to leave out.
    for (given, value) in arguments.iter().filter(|(_, value)| !value.is_null()) {
        if let Some((_, meant, problem)) =
            AMBIGUOUS.iter().find(|(name, meant, _)| name == given && is_known(meant))
        {
            return Err(format!("`{given}` {problem}. Use `{meant}`."));
        }
        let alias = ALIASES.iter().find(|(alias, own)| alias == given && is_known(own));
        let name = alias.map_or(given.as_str(), |(_, own)| own);
        let mut value = convert(value, &properties[name])?;
        if let Some(millis) = value.as_f64().filter(|_| alias.is_some() && given.ends_with("_ms")) {
            value = (millis / 1000.0).into();
        }
        if normal.insert(name.to_owned(), value.clone()).is_some_and(|other| other != value) {
            return Err(format!("`{name}` is given twice, under two names. Give it once, as `{name}`."));
        }
    }
    Ok(normal)
}

fn convert(value: &Value, schema: &Value) -> Result<Value, String> {
    Ok(match (schema["type"].as_str().unwrap_or_default(), value) {
        ("integer" | "number" | "boolean" | "array", Value::String(text)) => {
            let is_flag = schema["type"] == "boolean";
            match serde_json::from_str(&if is_flag { text.to_lowercase() } else { text.clone() }) {
                Ok(Value::String(_)) | Err(_) if schema["items"]["type"] == "string" => {
                    vec![value.clone()].into()
                }
                Ok(Value::String(_)) | Err(_) => value.clone(),
                Ok(parsed) => convert(&parsed, schema)?,
            }
        }
        ("integer", Value::Number(number)) => match number.as_f64() {
            Some(float) if number.is_f64() && float.fract() == 0.0 => (float as i64).into(),
            _ => value.clone(),
        },
        ("array", Value::Array(items)) => {
            items.iter().map(|item| convert(item, &schema["items"])).collect::<Result<_, _>>()?
        }
        ("object", Value::Object(fields)) => normalise(fields, schema)?.into(),
        _ => value.clone(),
    })
}

/// Reads a `timeout_seconds` argument.
pub fn timeout(seconds: Option<f64>) -> Result<Option<Duration>, ToolError> {
    const YEAR: f64 = 365.0 * 86_400.0;
    if seconds.is_some_and(|seconds| seconds <= 0.0) {
        return Err(ToolError::Arguments("timeout_seconds must be more than 0, or left out".into()));
    }
    Ok(seconds.map(|seconds| Duration::from_secs_f64(seconds.min(YEAR))))
}
