//! Query parameters, and paging.

use std::{collections::HashMap, marker::PhantomData};

use aide::{OperationInput, generate::GenContext, openapi::Operation};
use axum::{
    extract::{FromRequestParts, Query},
    http::request::Parts,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::schemas::{List, Paging};
use crate::http::{
    openapi::describe_input,
    reply::{LazyJson, Refusal},
};

#[derive(Deserialize, JsonSchema)]
pub struct Names {
    /// With commas.
    pub names: String,
}

/// `F` lists the known ones. Clients send many that mean nothing here, so unknown ones pass.
pub struct Parameters<F>(HashMap<String, String>, PhantomData<F>);

impl<F: JsonSchema> OperationInput for Parameters<F> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        describe_input::<(Query<F>, Query<Paging>)>(context, operation);
    }
}

impl<F, S: Sync> FromRequestParts<S> for Parameters<F> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let Query(given) =
            Query::try_from_uri(&parts.uri).map_err(|error| Refusal::bad_request(error.body_text()))?;
        let parameters = Self(given, PhantomData);
        // Ignoring it would return everything to a client that expects a filtered list.
        if parameters.text("filter").is_some() {
            return Err(Refusal::bad_request(
                "`filter` is not supported; /api/v1/openapi.json lists what is",
            ));
        }
        Ok(parameters)
    }
}

impl<F> Parameters<F> {
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|text| text.trim()).filter(|text| !text.is_empty())
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>, Refusal> {
        let refusal = |_| Refusal::bad_request(format!("`{name}` must be true or false"));
        self.text(name).map(|text| text.to_lowercase().parse().map_err(refusal)).transpose()
    }

    pub fn number(&self, name: &str, least: usize) -> Result<Option<usize>, Refusal> {
        let refusal = || Refusal::bad_request(format!("`{name}` must be a whole number from {least}"));
        let parse = |text: &str| text.parse().ok().filter(|&number| number >= least).ok_or_else(refusal);
        self.text(name).map(parse).transpose()
    }

    /// Its values, split at commas, or none.
    pub fn list(&self, name: &str) -> Vec<String> {
        self.text(name).map(split).unwrap_or_default()
    }

    /// Whether the parameter is absent or lists one of these, in any case.
    pub fn allows(&self, name: &str, values: &[&str]) -> bool {
        let is_listed = |text: &str, value: &str| {
            text.split(',').chain([text]).any(|wanted| wanted.trim().eq_ignore_ascii_case(value))
        };
        self.text(name).is_none_or(|text| values.iter().any(|value| is_listed(text, value)))
    }

    /// A bare array, or with `page_number` or `rpp` one page in UFM's envelope. Only that page is ever written.
    pub fn answer<T, U: Serialize>(
        &self,
        all: impl Iterator<Item = T> + Clone + Send + 'static,
        fits: impl Fn(&T) -> bool + Clone + Send + 'static,
        write: impl Fn(T) -> U + Send + 'static,
    ) -> Result<LazyJson<List<U>>, Refusal> {
        let (page, size) = (self.number("page_number", 1)?, self.number("rpp", 1)?);
        let chosen = all.clone().filter(fits);
        if page.is_none() && size.is_none() {
            return Ok(LazyJson::array(chosen.map(write)));
        }
        let (count, size) = (chosen.clone().count(), size.unwrap_or(usize::MAX));
        let before = size.saturating_mul(page.unwrap_or(1) - 1).min(count);
        let last = before.saturating_add(size).min(count);
        Ok(LazyJson::object([
            ("total_resources", LazyJson::value(&all.count())),
            ("filtered_resources", LazyJson::value(&count)),
            ("num_of_pages", LazyJson::value(&count.div_ceil(size))),
            ("first_index", LazyJson::value(&last.min(before + 1))),
            ("last_index", LazyJson::value(&last)),
            ("data", LazyJson::array(chosen.skip(before).take(size).map(write))),
        ]))
    }
}

pub fn split(text: &str) -> Vec<String> {
    text.split(',').map(|part| part.trim().to_owned()).collect()
}
