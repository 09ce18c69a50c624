//! What NVIDIA's driver, CUDA and the kernel need of each other.

use super::{Inventory, Stack, version_numbers};

/// CUDA's releases from the newest, each with the oldest driver that runs it and its later minor releases.
const OLDEST_DRIVERS: [([u32; 2], &str); 7] = [
    ([13, 0], "580"),
    ([12, 0], "525.60.13"),
    ([11, 0], "450.80.02"),
    ([10, 2], "440.33"),
    ([10, 1], "418.39"),
    ([10, 0], "410.48"),
    ([9, 0], "384.81"),
];

impl Stack {
    /// The driver that the toolkit needs, where the loaded one is older.
    pub fn driver_needed_by_cuda(&self) -> Option<&'static str> {
        let cuda = version_numbers(self.cuda.as_ref()?);
        let (_, oldest) = OLDEST_DRIVERS.into_iter().find(|(release, _)| cuda[..] >= release[..])?;
        (version_numbers(&self.nvidia.as_ref()?.version) < version_numbers(oldest)).then_some(oldest)
    }
}

impl Inventory {
    /// What the node lacks to hand a GPU's memory to an adapter without a module between them.
    pub fn lack_for_dma_buf(&self) -> Option<String> {
        let Stack { nvidia, kernel, cuda, .. } = &self.stack;
        let is_before = |version: &str, least: &[u32]| version_numbers(version).as_slice() < least;
        let cards = || self.devices.iter().filter(|device| device.is_mellanox_adapter());
        if !nvidia.as_ref().is_some_and(|driver| driver.is_open) {
            Some("NVIDIA's open kernel driver, which runs Turing and later GPUs".to_owned())
        } else if is_before(kernel, &[5, 12]) {
            Some(format!("Linux 5.12, and this is {kernel}"))
        } else if let Some(cuda) = cuda.as_ref().filter(|cuda| is_before(cuda, &[11, 7])) {
            Some(format!("CUDA 11.7, and this is {cuda}"))
        } else {
            let has_only_old_cards =
                cards().next().is_some() && cards().all(|card| card.is_before_connectx_4());
            has_only_old_cards.then(|| "ConnectX-4 or later".to_owned())
        }
    }
}
