//! Adapts a tool's JSON Schema to what every provider takes, since one that is refused fails the whole request.
//!
//! Anthropic and OpenAI want a plain object at the root. Anthropic also wants valid 2020-12 and simple names there, and
//! OpenAI wants every array's items. No provider fetches a reference. The server still checks the arguments itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::catalogue::plain_name;

type Object = Map<String, Value>;

const LARGEST: usize = 100_000;
/// At most this many parts are merged into the root, which also ends a cycle.
const MOST_PARTS: usize = 200;
/// The keywords whose value is a schema or a list of them, and those whose value has a schema under each name.
const SUBSCHEMAS: [&str; 11] = [
    "items",
    "prefixItems",
    "additionalProperties",
    "contains",
    "anyOf",
    "oneOf",
    "allOf",
    "not",
    "if",
    "then",
    "else",
];
const NAMED_SUBSCHEMAS: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];

pub struct Parameters {
    pub schema: Arc<Value>,
    /// The server's names for the arguments that had to be renamed.
    own_names: BTreeMap<String, String>,
}

impl Parameters {
    /// The error says why no provider could take the schema.
    pub fn adapt(original: &Object) -> Result<Self, String> {
        let whole = Value::Object(original.clone());
        if whole.to_string().len() > LARGEST {
            return Err(format!("its schema is larger than {} kB", LARGEST / 1000));
        }
        let (properties, required) = flatten(&whole, &whole, &mut { MOST_PARTS })?;
        let mut own_names = BTreeMap::new();
        let mut rename = |own: String| {
            // A dot is allowed here, unlike in a tool's name.
            let dotless = own.replace('.', "_");
            if plain_name(&dotless) == dotless {
                return own;
            }
            let plain = plain_name(&own);
            own_names.insert(plain.clone(), own);
            plain
        };
        let properties: Object =
            properties.into_iter().map(|(name, schema)| (rename(name), schema)).collect();
        let required: Vec<_> =
            required.into_iter().map(&mut rename).filter(|name| properties.contains_key(name)).collect();
        let mut schema = json!({"type": "object", "properties": properties});
        if !required.is_empty() {
            schema["required"] = required.into();
        }
        let is_plain =
            ["$ref", "allOf", "anyOf", "oneOf"].iter().all(|keyword| !original.contains_key(*keyword));
        let kept = ["$defs", "definitions", "description"]
            .into_iter()
            .chain(is_plain.then_some("additionalProperties"));
        for (keyword, value) in kept.filter_map(|keyword| original.get_key_value(keyword)) {
            schema[keyword] = value.clone();
        }
        let adapted = schema.clone();
        mend(&mut schema, &adapted);
        Ok(Self { schema: schema.into(), own_names })
    }

    /// The model's arguments, under the names that the server knows.
    pub fn restore(&self, arguments: Object) -> Object {
        let own = |(name, value)| (self.own_names.get(&name).cloned().unwrap_or(name), value);
        arguments.into_iter().map(own).collect()
    }
}

fn target<'a>(reference: &Value, whole: &'a Value) -> Option<&'a Value> {
    whole.pointer(reference.as_str()?.strip_prefix('#')?)
}

/// Returns every property that `schema` could have, and those that it must have whichever alternative is taken.
fn flatten(schema: &Value, whole: &Value, parts_left: &mut usize) -> Result<(Object, Vec<String>), String> {
    *parts_left = parts_left.checked_sub(1).ok_or("its schema has too many parts at the root")?;
    let may_be_object = |kind: &Value| {
        kind == "object" || kind.as_array().is_some_and(|kinds| kinds.contains(&"object".into()))
    };
    if !schema.get("type").is_none_or(may_be_object) {
        return Err("its arguments are not an object".into());
    }
    let list = |keyword| schema[keyword].as_array().into_iter().flatten();
    let mut properties = schema["properties"].as_object().cloned().unwrap_or_default();
    let mut required: Vec<_> = list("required").filter_map(|name| name.as_str().map(str::to_owned)).collect();
    let referred = schema
        .get("$ref")
        .map(|reference| target(reference, whole).ok_or("its schema is in another document"));
    for part in referred.transpose()?.into_iter().chain(list("allOf")) {
        let (more, also_required) = flatten(part, whole, parts_left)?;
        properties.extend(more);
        required.extend(also_required);
    }
    for keyword in ["anyOf", "oneOf"] {
        let choices: Vec<_> =
            list(keyword).filter_map(|choice| flatten(choice, whole, parts_left).ok()).collect();
        for (name, schema) in choices.iter().flat_map(|(properties, _)| properties) {
            add_alternative(properties.entry(name).or_insert_with(|| schema.clone()), schema);
        }
        let named = choices.iter().flat_map(|(_, required)| required);
        required.extend(
            named.filter(|name| choices.iter().all(|(_, required)| required.contains(name))).cloned(),
        );
    }
    let mut seen = std::collections::HashSet::new();
    required.retain(|name| seen.insert(name.clone()));
    Ok((properties, required))
}

/// Makes `known` allow what `other` does too.
fn add_alternative(known: &mut Value, other: &Value) {
    if known == other {
        return;
    }
    match known.get_mut("anyOf").and_then(Value::as_array_mut) {
        Some(choices) if !choices.contains(other) => choices.push(other.clone()),
        Some(_) => {}
        None => *known = json!({"anyOf": [known.take(), other]}),
    }
}

/// Rewrites the forms of older drafts, and drops what only loosens the schema by its absence.
fn mend(schema: &mut Value, whole: &Value) {
    let Some(object) = schema.as_object_mut() else { return };
    object.retain(|keyword, value| match keyword.as_str() {
        "$schema" | "$id" => false,
        "$ref" => target(value, whole).is_some(),
        "required" | "enum" => value.is_array(),
        "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
        "description" | "title" => value.is_string(),
        _ => true,
    });
    if let Some(tuple @ Value::Array(_)) = object.get_mut("items") {
        *tuple = if tuple[0].is_null() { json!({}) } else { json!({"anyOf": tuple.take()}) };
    }
    let is_array = |kind: &Value| {
        kind == "array" || kind.as_array().is_some_and(|kinds| kinds.contains(&"array".into()))
    };
    if object.get("type").is_some_and(is_array) {
        object.entry("items").or_insert(json!({}));
    }
    for (keyword, value) in object {
        match value {
            Value::Array(list) if SUBSCHEMAS.contains(&&**keyword) => {
                list.iter_mut().for_each(|part| mend(part, whole))
            }
            part if SUBSCHEMAS.contains(&&**keyword) => mend(part, whole),
            Value::Object(named) if NAMED_SUBSCHEMAS.contains(&&**keyword) => {
                named.values_mut().for_each(|part| mend(part, whole))
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapt(schema: Value) -> Result<Parameters, String> {
        Parameters::adapt(schema.as_object().unwrap())
    }

    #[test]
    fn a_plain_schema_is_unchanged() {
        let properties = json!({"a.b": {"type": "string"}, "required": {"$ref": "#/$defs/n"}});
        let schema = json!({"type": "object", "properties": properties, "required": ["a.b"], "$defs": {"n": {"type": "number"}}, "additionalProperties": false});
        assert_eq!(*adapt(schema.clone()).unwrap().schema, schema);
    }

    #[test]
    fn alternatives_at_the_root_become_one_object() {
        let choice = |kind, field: &str| json!({"properties": {"kind": {"const": kind}, field: {"type": "array"}}, "required": ["kind", field]});
        let schema = json!({"anyOf": [choice("a", "x"), {"$ref": "#/$defs/b"}, {"type": "null"}], "$defs": {"b": choice("b", "y")}});
        let adapted = adapt(schema).unwrap().schema;
        let list = json!({"type": "array", "items": {}});
        assert_eq!(
            adapted["properties"],
            json!({"kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}, "x": list, "y": list})
        );
        assert_eq!((&adapted["required"], adapted.get("anyOf")), (&json!(["kind"]), None));
    }

    #[test]
    fn old_forms_are_mended_and_odd_names_come_back() {
        let odd = json!({"required": true, "items": [{"exclusiveMinimum": true}], "not": {"$ref": "http://elsewhere"}});
        let adapted = adapt(json!({"properties": {"$filter": odd}})).unwrap();
        let (name, mended) = adapted.schema["properties"].as_object().unwrap().iter().next().unwrap();
        assert!(name.starts_with("_filter_"));
        assert_eq!(*mended, json!({"items": {"anyOf": [{}]}, "not": {}}));
        assert!(adapted.restore(Object::from_iter([(name.clone(), 1.into())])).contains_key("$filter"));
    }

    #[test]
    fn what_cannot_be_an_object_is_refused() {
        for schema in [json!({"type": "string"}), json!({"$ref": "#"}), json!({"$ref": "http://elsewhere"})] {
            assert!(adapt(schema).is_err());
        }
    }
}
