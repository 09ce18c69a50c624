//! What NVIDIA's driver, CUDA and the kernel need of each other.

use super::{Stack, version_numbers};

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

    /// Whether the kernel and the driver can hand a GPU's memory to an adapter without a module between them.
    pub fn has_dma_buf(&self) -> bool {
        self.nvidia.as_ref().is_some_and(|driver| driver.is_open)
            && version_numbers(&self.kernel)[..] >= [5, 12][..]
    }
}
