//! These routes' part of the OpenAPI document.

use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::{
    PREFIXES, UfmVersion,
    counters::{UfmCounters, UfmSnapshotRequest},
    events::{UfmAlarm, UfmEvent},
    links::UfmLink,
    ports::UfmPort,
    systems::UfmSystem,
};
use crate::api::Problem;

/// Its name, its type and its meaning.
type Parameter = (&'static str, &'static str, &'static str);

const PAGING: &[Parameter] = &[
    ("page_number", "integer", "From 1. With this or `rpp`, the list is the `data` of an object."),
    ("rpp", "integer", "Resources on a page."),
];
const SYSTEM: Parameter = ("system", "string", "Systems' GUIDs or names, with commas.");
const SYSTEMS: &[Parameter] = &[("type", "string", "`switch`, `host` or `router`.")];
const PORTS: &[Parameter] = &[
    SYSTEM,
    ("sys_type", "string", "`Switch`, `Computer` or `Router`."),
    ("active", "boolean", "Only the active ones."),
    ("show_disabled", "boolean", "Also the disabled ones. The default is the opposite of `active`."),
];
const LINKS: &[Parameter] = &[
    SYSTEM,
    ("monitoring_counters_info", "boolean", "Adds the counters of both ends."),
    ("cable_info", "boolean", "Changes nothing, since cables' own data is not read."),
];
const EVENTS: &[Parameter] = &[
    ("limit", "integer", "Only so many of the newest. The default and the most is 10,000."),
    ("object_name", "string", "As in an event."),
    ("type", "string", "An event's `type` or `event_type`."),
    ("category", "string", "As in an event."),
    ("severity", "string", "As in an event."),
    ("group", "string", "`Devices`, `Switches` or `Servers`."),
];
const ALARMS: &[Parameter] = &[("device_id", "string", "A system's GUID.")];

/// Their schemas go to `generator`.
pub fn paths(generator: &mut SchemaGenerator) -> Map<String, Value> {
    let mut routes = Routes { generator, paths: Map::new() };
    routes.one::<UfmVersion>("/app/ufm_version", "The release of UFM that these routes follow");
    routes.list::<UfmEvent>("/app/events", "Events, oldest first", EVENTS);
    routes.one::<UfmEvent>("/app/events/{id}", "One event");
    routes.list::<UfmAlarm>("/app/alarms", "The alerts that fire", ALARMS);
    routes.one::<UfmAlarm>("/app/alarms/{id}", "One alert that fires");
    routes.list::<UfmSystem>("/resources/systems", "Switches, adapters and routers", SYSTEMS);
    routes.list::<UfmSystem>("/resources/systems/{names}", "Systems by GUID or name, with commas", SYSTEMS);
    routes.list::<UfmPort>("/resources/ports", "Ports", PORTS);
    routes.list::<UfmPort>("/resources/ports/{names}", "Ports by name, with commas", PORTS);
    routes.list::<UfmLink>("/resources/links", "The cables that are up", LINKS);
    routes.list::<UfmCounters>("/monitoring/ports/counters", "Ports' counters. UFM lacks this route", PORTS);

    let nested = |inner: Value| json!({"type": "object", "additionalProperties": inner});
    let counters = nested(nested(nested(routes.schema::<UfmCounters>())));
    let summary = "Counters by time, class and name";
    routes.add("/monitoring/session/0/data", summary, &[], None, counters.clone());
    let request = routes.schema::<UfmSnapshotRequest>();
    routes.add("/monitoring/snapshot", summary, &[], Some(request), counters);
    routes.paths
}

struct Routes<'a> {
    generator: &'a mut SchemaGenerator,
    paths: Map<String, Value>,
}

impl Routes<'_> {
    fn schema<T: JsonSchema>(&mut self) -> Value {
        self.generator.subschema_for::<T>().to_value()
    }

    fn one<T: JsonSchema>(&mut self, path: &str, summary: &str) {
        let answer = self.schema::<T>();
        self.add(path, summary, &[], None, answer);
    }

    fn list<T: JsonSchema>(&mut self, path: &str, summary: &str, parameters: &[Parameter]) {
        let array = self.schema::<Vec<T>>();
        let mut page = json!({"type": "object", "required": ["data"], "properties": {"data": array}});
        for name in ["total_resources", "filtered_resources", "num_of_pages", "first_index", "last_index"] {
            page["properties"][name] = json!({"type": "integer"});
        }
        self.add(path, summary, &[parameters, PAGING].concat(), None, json!({"oneOf": [array, page]}));
    }

    /// With a body it is a POST.
    fn add(&mut self, path: &str, summary: &str, query: &[Parameter], body: Option<Value>, answer: Value) {
        let content = |schema: &Value| json!({"application/json": {"schema": schema}});
        let in_path = path.split_once('{').map(|(_, name)| {
            json!({"name": name.trim_end_matches('}'), "in": "path", "required": true, "schema": {"type": "string"}})
        });
        let in_query = query.iter().map(|(name, kind, meaning)| {
            json!({"name": name, "in": "query", "description": meaning, "schema": {"type": kind}})
        });
        let mut operation = json!({
            "tags": ["UFM"],
            "summary": summary,
            "parameters": in_path.into_iter().chain(in_query).collect::<Vec<_>>(),
            "responses": {
                "200": {"description": summary, "content": content(&answer)},
                "default": {"description": "A refusal", "content": content(&self.schema::<Problem>())},
            },
        });
        if let Some(body) = &body {
            operation["requestBody"] = json!({"required": true, "content": content(body)});
        }
        let method = if body.is_some() { "post" } else { "get" };
        self.paths.extend(PREFIXES.map(|prefix| (format!("{prefix}{path}"), json!({method: operation}))));
    }
}
