//! The server, its guard, and the routes.

mod page;
pub mod reply;
mod ufm;

use axum::Router;

use crate::Service;

pub fn routes() -> Router<Service> {
    Router::new().merge(page::routes()).merge(ufm::routes())
}
