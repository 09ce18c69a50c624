//! The way by which an adapter reaches a GPU's memory.

use model::rdma::{Inventory, Stack, version_numbers};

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
    let Stack { nvidia: Some(driver), ofed, kernel, cuda, .. } = &found.stack else {
        return Err("NVIDIA's driver is not loaded".to_owned());
    };
    let is_before = |version: &str, least: &[u32]| version_numbers(version).as_slice() < least;
    let no_peermem = match ofed {
        None => "needs OFED".to_owned(),
        Some(_) if is_before(&driver.version, &[470]) => {
            format!("needs driver 470, and this is {}", driver.version)
        }
        Some(_) => return Ok(Way::Peermem),
    };
    let cards = || found.devices.iter().filter(|device| device.is_mellanox_adapter());
    let no_dma_buf = if !driver.is_open {
        "NVIDIA's open kernel driver, which runs Turing and later GPUs".to_owned()
    } else if is_before(kernel, &[5, 12]) {
        format!("Linux 5.12, and this is {kernel}")
    } else if let Some(cuda) = cuda.as_ref().filter(|cuda| is_before(cuda, &[11, 7])) {
        format!("CUDA 11.7, and this is {cuda}")
    } else if cards().next().is_some() && cards().all(|card| card.is_before_connectx_4()) {
        "ConnectX-4 or later".to_owned()
    } else {
        return Ok(Way::DmaBuf);
    };
    Err(format!("nvidia-peermem {no_peermem}; DMA-BUF needs {no_dma_buf}"))
}
