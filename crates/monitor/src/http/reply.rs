//! Refusals, and answers that are streamed.

use std::{
    iter,
    marker::PhantomData,
    time::{Duration, Instant},
};

use aide::{
    OperationOutput,
    generate::GenContext,
    openapi::{self, Operation},
};
use axum::{
    Json,
    body::Body,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    api::Problem,
    pieces::{PIECE_BYTES, Pieces},
};

/// An unfinished answer keeps its `ClusterStatus` in memory, so its time is limited.
const LONGEST_ANSWER: Duration = Duration::from_secs(120);

#[derive(Debug)]
pub struct Refusal(pub StatusCode, pub String);

impl Refusal {
    pub fn bad_request(error: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, error.into())
    }

    pub fn not_found(error: impl Into<String>) -> Self {
        Self(StatusCode::NOT_FOUND, error.into())
    }

    pub fn unavailable(error: impl Into<String>) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(Problem { error: self.1 })).into_response()
    }
}

impl OperationOutput for Refusal {
    type Inner = Problem;

    fn inferred_responses(context: &mut GenContext, operation: &mut Operation) -> Responses {
        Vec::from_iter(
            Json::<Problem>::operation_response(context, operation).map(|response| (None, response)),
        )
    }
}

/// By status code. `None` stands for every other code.
type Responses = Vec<(Option<openapi::StatusCode>, openapi::Response)>;

pub fn streamed(content_type: &'static str, pieces: Pieces) -> Response {
    let started = Instant::now();
    let pieces = stream::iter(pieces).then(move |piece| async move {
        tokio::task::yield_now().await;
        if started.elapsed() < LONGEST_ANSWER { Ok(piece) } else { Err("the client reads too slowly") }
    });
    ([(CONTENT_TYPE, content_type)], Body::from_stream(pieces)).into_response()
}

/// JSON whose long lists are made only as they are sent. `T` is the shape that the OpenAPI document gives for it.
pub struct LazyJson<T = ()>(Pieces, PhantomData<T>);

impl<T> LazyJson<T> {
    fn of(pieces: impl Iterator<Item = Vec<u8>> + Send + 'static) -> Self {
        Self(Box::new(pieces), PhantomData)
    }

    pub fn value(value: &impl Serialize) -> Self {
        let mut text = Vec::new();
        write(&mut text, value);
        Self::of(iter::once(text))
    }

    pub fn array(items: impl Iterator<Item = impl Serialize> + Send + 'static) -> Self {
        Self::enclosed(*b"[]", items, |piece, item| write(piece, &item))
    }

    /// An object with many members of one kind.
    pub fn map(members: impl Iterator<Item = (String, impl Serialize)> + Send + 'static) -> Self {
        Self::enclosed(*b"{}", members, |piece, (key, value)| {
            write(piece, &key);
            piece.push(b':');
            write(piece, &value);
        })
    }

    /// An object with a few members.
    pub fn object<'a>(members: impl IntoIterator<Item = (&'a str, LazyJson)>) -> Self {
        let mut parts: Vec<Pieces> = vec![Box::new(iter::once(b"{".to_vec()))];
        for (at, (key, value)) in members.into_iter().enumerate() {
            let mut head = if at == 0 { Vec::new() } else { b",".to_vec() };
            write(&mut head, &key);
            head.push(b':');
            parts.push(Box::new(iter::once(head).chain(value.0)));
        }
        Self::of(parts.into_iter().flatten().chain([b"}".to_vec()]))
    }

    fn enclosed<I>(
        [open, close]: [u8; 2],
        items: impl Iterator<Item = I> + Send + 'static,
        write_item: impl Fn(&mut Vec<u8>, I) + Send + 'static,
    ) -> Self {
        let (mut items, mut is_first) = (items.fuse(), true);
        let pieces = iter::from_fn(move || {
            let mut piece = Vec::new();
            while piece.len() < PIECE_BYTES
                && let Some(item) = items.next()
            {
                piece.extend((!std::mem::take(&mut is_first)).then_some(b','));
                write_item(&mut piece, item);
            }
            (!piece.is_empty()).then_some(piece)
        });
        Self::of(iter::once(vec![open]).chain(pieces).chain([vec![close]]))
    }
}

impl<T: JsonSchema> OperationOutput for LazyJson<T> {
    type Inner = T;

    fn inferred_responses(context: &mut GenContext, operation: &mut Operation) -> Responses {
        Json::<T>::inferred_responses(context, operation)
    }
}

impl<T> IntoResponse for LazyJson<T> {
    fn into_response(self) -> Response {
        streamed("application/json", self.0)
    }
}

fn write(piece: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(piece, value).expect("our types have only strings as keys");
}
