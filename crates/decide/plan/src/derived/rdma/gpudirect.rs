//! The ways by which an adapter can reach a GPU's memory.

use protocol::rdma::{Inventory, Stack, version_numbers};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Way {
    Peermem,
    DmaBuf,
}

/// Where both work, the module wins: older libraries know only that. The error says why neither does.
pub(crate) fn choose(found: &Inventory) -> Result<Way, String> {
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
