//! The OpenAPI document. Its schemas come from the types of the answers.

use axum::Json;
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use crate::{api::*, http::ufm};

#[derive(JsonSchema)]
struct NoQuery {}

pub async fn document() -> Json<Value> {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut api = Api { schemas: settings.for_serialize().into_generator(), paths: json!({}) };
    api.get::<NoQuery, Overview>("/overview", "What is wrong, and the totals");
    api.get::<SubnetQuery, Map>("/map", "All devices and links of a subnet");
    api.get::<LinkQuery, Links>("/links", "Links, with the jobs that cross them");
    api.get::<SearchQuery, Found>("/search", "The devices, ports and jobs that a text names");
    api.get::<SubnetQuery, DeviceDetail>("/devices/{guid}", "A device and its ports");
    api.get::<SubnetQuery, PortDetail>("/ports/{guid}/{port}", "A port, its counters and its link");
    api.get::<HistoryQuery, PortHistory>("/ports/{guid}/{port}/history", "How a port's counters rose");
    api.get::<HistoryQuery, Trends>("/trends", "Totals over time");
    api.get::<NoQuery, Nodes>("/nodes", "Nodes, with their state, health, jobs and GPUs");
    api.get::<JobQuery, Jobs>("/jobs", "The queue");
    api.get::<NoQuery, JobDetail>("/jobs/{id}", "A job, with its links and their errors");
    api.get::<NoQuery, Findings>("/findings", "What the checks have found");
    api.get::<NoQuery, Report>("/report", "The job report");
    api.get::<AlertQuery, Alerts>("/alerts", "Alerts");
    api.get::<NoQuery, Silences>("/silences", "Silences");
    api.get::<EventQuery, Events>("/events", "Events");
    api.get::<NoQuery, Access>("/access", "Whether the request is signed in");
    api.get::<NoQuery, Value>("/openapi.json", "This document");

    let updates = api.content::<Update>("text/event-stream");
    api.add::<NoQuery>(
        "get",
        "/live",
        "Server-sent events, each of whose data says what has changed",
        "200",
        updates,
    );
    api.add::<NoQuery>(
        "post",
        "/alerts/{id}/accept",
        "Take a link or switch that has gone for normal",
        "204",
        json!({}),
    );
    api.add::<NoQuery>(
        "post",
        "/alerts/{id}/unsilence",
        "End every silence for this alert alone",
        "204",
        json!({}),
    );
    api.add::<NoQuery>("delete", "/silences/{id}", "End a silence", "204", json!({}));
    let made = api.content::<Silence>("application/json");
    api.add::<NoQuery>("post", "/silences", "Silence alerts", "201", made);
    api.paths["/api/v1/silences"]["post"]["requestBody"] =
        json!({ "required": true, "content": { "application/json": { "schema": inline::<NewSilence>() } } });

    let text = |summary: &str| json!({ "summary": summary, "responses": { "200": { "description": summary, "content": { "text/plain": {} } } } });
    api.paths["/metrics"]["get"] = text("Metrics, in Prometheus's text format");
    api.paths["/healthz"]["get"] = text("Whether the server answers");
    api.paths["/healthz"]["get"]["security"] = json!([]);
    for (path, operations) in ufm::paths(&mut api.schemas) {
        api.paths[path] = operations;
    }
    Json(json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Beowright",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Times are seconds since 1970, sizes are bytes, and unknown is null.",
        },
        "security": [{ "token": [] }, { "password": [] }, {}],
        "paths": api.paths,
        "components": {
            "schemas": api.schemas.take_definitions(true),
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" }, "password": { "type": "http", "scheme": "basic" } },
        },
    }))
}

struct Api {
    schemas: SchemaGenerator,
    paths: Value,
}

impl Api {
    fn content<T: JsonSchema>(&mut self, kind: &str) -> Value {
        json!({ "content": { kind: { "schema": self.schemas.subschema_for::<T>() } } })
    }

    fn get<Q: JsonSchema, T: JsonSchema>(&mut self, path: &str, summary: &str) {
        let answer = self.content::<T>("application/json");
        self.add::<Q>("get", path, summary, "200", answer);
    }

    fn add<Q: JsonSchema>(
        &mut self,
        method: &str,
        path: &str,
        summary: &str,
        status: &str,
        mut answer: Value,
    ) {
        let in_path = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let in_path = in_path.map(
            |name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }),
        );
        let query = inline::<Q>();
        let in_query = query["properties"].as_object().into_iter().flatten();
        let in_query =
            in_query.map(|(name, schema)| json!({ "name": name, "in": "query", "schema": schema }));
        let mut refusal = self.content::<Problem>("application/json");
        (answer["description"], refusal["description"]) = (summary.into(), "Why it was refused".into());
        let words = path.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
        self.paths[format!("/api/v1{path}")][method] = json!({
            "summary": summary,
            "operationId": words.fold(method.to_owned(), |id, word| format!("{id}_{word}")),
            "parameters": in_path.chain(in_query).collect::<Vec<_>>(),
            "responses": { status: answer, "default": refusal },
        });
    }
}

/// Of what is sent to us.
fn inline<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    settings.into_generator().into_root_schema_for::<T>().to_value()
}
