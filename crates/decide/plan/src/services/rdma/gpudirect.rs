//! The way by which an adapter reaches a GPU's memory.

use super::ofed;
use crate::{
    context::Context,
    derived::rdma::gpudirect::{Way, choose},
};

/// `None` where it is not wanted, or cannot work.
pub fn of(at: &Context) -> Option<Way> {
    if !at.cluster.infiniband.gpudirect || at.site.gpus[at.position].is_empty() {
        return None;
    }
    match at.facts() {
        Some(facts) => choose(&facts.rdma).ok(),
        None => Some(if ofed::is_the_stack(at) { Way::Peermem } else { Way::DmaBuf }),
    }
}
