//! The web page.

use axum::Router;

use crate::Service;

pub fn routes() -> Router<Service> {
    Router::new()
}
