//! The OpenAPI document, which aide derives from the routes and the types of their handlers.

use std::sync::Arc;

use aide::{
    OperationInput,
    axum::{ApiRouter, routing::get_with},
    generate::{self, GenContext},
    openapi::{OpenApi, Operation, SecurityRequirement, SecurityScheme},
    transform::{TransformOpenApi, TransformOperation},
    util::iter_operations_mut,
};
use axum::{Extension, Json, Router};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Service;

/// The last part of such a route as `/jobs/{id}`. It stays text, so that the handler words the refusal.
#[derive(Deserialize, JsonSchema)]
pub struct Id {
    pub id: String,
}

/// Builds the routes, and adds the one that serves their document.
pub fn documented(routes: impl FnOnce() -> ApiRouter<Service>) -> Router<Service> {
    // aide collects the schemas of all routes that this thread builds from now on.
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    generate::in_context(|context| context.schema = settings.for_serialize().into_generator());
    let serve = async |Extension(document): Extension<Arc<Value>>| Json(document);
    let routes = routes().api_route("/api/v1/openapi.json", get_with(serve, summary("This document")));
    let mut document = OpenApi::default();
    let router = routes.finish_api_with(&mut document, describe);
    router.layer(Extension(Arc::new(json!(document))))
}

pub fn summary(text: &'static str) -> impl FnOnce(TransformOperation<'_>) -> TransformOperation<'_> {
    |operation| operation.summary(text)
}

/// Documents a query or a body as it is read, so that a field with a default is not required.
pub fn describe_input<T: OperationInput>(context: &mut GenContext, operation: &mut Operation) {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    let of_answers = std::mem::replace(&mut context.schema, settings.for_deserialize().into_generator());
    T::operation_input(context, operation);
    context.schema = of_answers;
}

fn describe(document: TransformOpenApi<'_>) -> TransformOpenApi<'_> {
    let http = |scheme: &str| SecurityScheme::Http {
        scheme: scheme.to_owned(),
        bearer_format: None,
        description: None,
        extensions: Default::default(),
    };
    let mut document = document
        .title("Beowright")
        .version(env!("CARGO_PKG_VERSION"))
        .description("Times are seconds since 1970, sizes are bytes, and unknown is null.")
        .security_scheme("token", http("bearer"))
        .security_scheme("password", http("basic"))
        .security_requirement("token")
        .security_requirement("password");
    // The empty requirement stands for a guest.
    document.inner_mut().security.push(SecurityRequirement::default());
    // Generated clients name their functions after these ids, such as `get_jobs_id`.
    for (path, item) in document.inner_mut().paths.iter_mut().flat_map(|paths| &mut paths.paths) {
        let (Some(route), Some(item)) = (path.strip_prefix("/api/v1"), item.as_item_mut()) else { continue };
        for (method, operation) in iter_operations_mut(item) {
            let words = route.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
            operation.operation_id = Some(words.fold(method.to_owned(), |id, word| format!("{id}_{word}")));
        }
    }
    document
}
