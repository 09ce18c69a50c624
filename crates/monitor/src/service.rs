use std::sync::Arc;

use crate::{
    Picture,
    api::{Event, EventQuery},
};

/// What handlers read. Cheap to clone.
#[derive(Clone)]
pub struct Service(Arc<Picture>);

impl Service {
    /// The newest. It never waits.
    pub fn picture(&self) -> Arc<Picture> {
        self.0.clone()
    }

    /// Newest first.
    pub async fn events(&self, _query: EventQuery) -> Result<Vec<Event>, String> {
        Err("there is no store".to_owned())
    }
}
