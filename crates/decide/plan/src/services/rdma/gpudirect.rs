//! The way by which an adapter reaches a GPU's memory.

use protocol::rdma::{Inventory, Stack, version_numbers};

use super::ofed;
use crate::blueprint::Context;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Peermem,
    DmaBuf,
}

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

/// Where both work, the module wins: older libraries know only that. The error says why neither does.
pub fn choose(found: &Inventory) -> Result<Way, String> {
    let Stack { nvidia: Some(driver), ofed, .. } = &found.stack else {
        return Err("NVIDIA's driver is not loaded".to_owned());
    };
    let no_peermem = match ofed {
        None => "needs OFED".to_owned(),
        Some(_) if version_numbers(&driver.version) < vec![470] => {
            format!("needs driver 470, and this is {}", driver.version)
        }
        Some(_) => return Ok(Way::Peermem),
    };
    let Some(no_dma_buf) = found.lack_for_dma_buf() else { return Ok(Way::DmaBuf) };
    Err(format!("nvidia-peermem {no_peermem}; DMA-BUF needs {no_dma_buf}"))
}
