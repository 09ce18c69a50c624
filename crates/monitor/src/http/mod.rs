//! The server, its guard, and the routes.

mod access;
mod api;
mod guard;
mod openapi;
mod page;
mod priority;
pub mod reply;
mod server;
mod stall;
mod tls;
mod ufm;

use std::{io::Write, net::SocketAddr};

use aide::{axum::routing::get_with, openapi::SecurityRequirement};
use axum::{
    Extension, Router,
    extract::State,
    http::{
        HeaderMap, HeaderValue, StatusCode,
        header::{ACCEPT_ENCODING, CONTENT_ENCODING, VARY},
    },
    response::Response,
};
use flate2::{Compression, write::GzEncoder};
use reply::Refusal;
pub use server::Server;

use crate::{Service, metrics, now, pieces::Pieces};

const HEALTH_PROBE: &str = "/healthz";
const METRICS: &str = "/metrics";

fn routes() -> Router<Service> {
    let api = || {
        let probe = get_with(
            async || "ok\n",
            |mut operation| {
                operation.inner_mut().security.push(SecurityRequirement::default());
                operation.summary("Whether the server answers")
            },
        );
        let metrics = get_with(scrape, |operation| {
            operation.summary("Metrics, in Prometheus's text format").response::<200, String>()
        });
        api::routes().api_route(HEALTH_PROBE, probe).api_route(METRICS, metrics).merge(ufm::routes())
    };
    openapi::documented(api)
        .merge(page::routes())
        .fallback(|| async { Refusal::not_found("there is no such route; /api/v1/openapi.json lists them") })
        .method_not_allowed_fallback(|| async {
            Refusal(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method".to_owned())
        })
}

async fn scrape(
    State(service): State<Service>,
    Extension(peer): Extension<SocketAddr>,
    headers: HeaderMap,
) -> Response {
    let pieces = metrics::render(&service, now());
    // Over loopback, packing costs more than it saves.
    let is_packed = !peer.ip().to_canonical().is_loopback() && takes_gzip(&headers);
    let mut response =
        reply::streamed(metrics::CONTENT_TYPE, if is_packed { gzipped(pieces) } else { pieces });
    response.headers_mut().insert(VARY, HeaderValue::from_static("accept-encoding"));
    response.headers_mut().extend(is_packed.then(|| (CONTENT_ENCODING, HeaderValue::from_static("gzip"))));
    response
}

fn takes_gzip(headers: &HeaderMap) -> bool {
    let offered = headers.get(ACCEPT_ENCODING).and_then(|value| value.to_str().ok()).unwrap_or_default();
    offered.split(',').any(|coding| {
        let (name, weight) = coding.split_once(";").unwrap_or((coding, "q=1"));
        name.trim() == "gzip" && weight.trim().trim_start_matches("q=").parse() != Ok(0.0)
    })
}

fn gzipped(mut pieces: Pieces) -> Pieces {
    let mut encoder = Some(GzEncoder::new(Vec::new(), Compression::fast()));
    Box::new(std::iter::from_fn(move || match pieces.next() {
        Some(piece) => {
            let encoder = encoder.as_mut()?;
            encoder.write_all(&piece).ok().map(|()| std::mem::take(encoder.get_mut()))
        }
        None => encoder.take()?.finish().ok(),
    }))
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_scrape_is_packed_only_for_those_who_ask() {
        let asks =
            |value| takes_gzip(&HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static(value))]));
        assert_eq!(["gzip", "br, gzip;q=0.5", "gzip; q=0", "identity"].map(asks), [true, true, false, false]);
        let pieces = || (0..3u8).map(|byte| vec![byte; 100_000]);
        let (packed, mut text): (Vec<_>, _) = (gzipped(Box::new(pieces())).flatten().collect(), Vec::new());
        flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut text).unwrap();
        assert!(packed.len() < 5000 && text.into_iter().eq(pieces().flatten()));
    }
}
