use serde_json::{Map, Value, json};

use crate::layout::{Layout, ROLES, ROOT, Shape};

/// A JSON Schema of the supported keys, for editors. `Source::parse` checks more than it can say.
pub fn json_schema() -> Value {
    let mut schema = table(&ROOT);
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["title"] = json!("Beowright cluster file");
    schema
}

fn table(layout: &Layout) -> Value {
    let mut properties = Map::new();
    for key in layout.keys {
        let mut property = value(&key.shape);
        property["description"] = json!(key.about);
        properties.insert(key.name.to_owned(), property);
    }
    let required: Vec<_> = layout.keys.iter().filter(|key| key.required).map(|key| key.name).collect();
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

fn value(shape: &Shape) -> Value {
    let one_or_many = |item: Value| json!({ "anyOf": [item, { "type": "array", "items": item }] });
    let map_of = |item: Value| json!({ "type": "object", "additionalProperties": item });
    match shape {
        Shape::Text => json!({ "type": "string" }),
        Shape::Texts => one_or_many(value(&Shape::Text)),
        Shape::Flag => json!({ "type": "boolean" }),
        Shape::Number(range) => {
            json!({ "type": "integer", "minimum": range.start(), "maximum": range.end() })
        }
        Shape::TextOrNumber(range) => {
            json!({ "anyOf": [value(&Shape::Text), value(&Shape::Number(range.clone()))] })
        }
        Shape::Choice(names) => json!({ "enum": names }),
        Shape::Roles => one_or_many(json!({ "enum": ROLES })),
        Shape::PortModes => {
            let modes = one_or_many(json!({ "enum": protocol::rdma::PortMode::NAMES }));
            json!({ "anyOf": [modes, map_of(modes.clone())] })
        }
        Shape::Addresses => map_of(value(&Shape::Texts)),
        Shape::Interfaces => map_of(value(&Shape::Text)),
        // Slurm ignores the case of its options, which a list of properties cannot.
        Shape::Options(_) | Shape::CgroupOptions => {
            map_of(one_or_many(json!({ "type": ["string", "integer", "boolean"] })))
        }
        Shape::Lines => json!({ "type": "array", "items": value(&Shape::CgroupOptions) }),
        Shape::Table(layout) => table(layout),
        Shape::TextOrTable(layout) => {
            let mut schema = table(layout);
            schema["type"] = json!(["string", "object"]);
            schema
        }
        Shape::Named(layout) => map_of(table(layout)),
        Shape::NamedOrGroups(layout) => {
            let mut schema = table(layout);
            (schema["type"], schema["allOf"]) =
                (json!(["object", "array"]), json!([{ "items": table(layout) }]));
            map_of(schema)
        }
        Shape::Groups(layout) => json!({ "type": "array", "items": table(layout), "minItems": 1 }),
    }
}
