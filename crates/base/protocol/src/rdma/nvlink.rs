//! From HGX B200 on, a board's NVSwitches are not on the PCI bus. A ConnectX chip leads to them, and its four ports
//! look like InfiniBand adapters.

const MARK: &[u8] = b"SW_MNG";
const CONNECTX_7: &[u8] = b"0x1021";
const INFINIBAND_CLASS: &[u8] = b"0x0207";
const MOST_PORTS_OF_A_CARD: usize = 2;

/// Whether the function at this PCI address belongs to such a chip. `read` gives a file of a function's in sysfs.
pub fn is_nvlink_bridge(address: &str, read: impl Fn(&str, &str) -> Option<Vec<u8>>) -> bool {
    let Some((slot, _)) = address.rsplit_once('.') else { return false };
    let has = |function: &str, file, start| read(function, file).is_some_and(|text| text.starts_with(start));
    let functions = (0..8).map(|number| format!("{slot}.{number}"));
    let functions: Vec<_> = functions.filter(|function| has(function, "class", INFINIBAND_CLASS)).collect();
    // Only some of its functions bear the mark.
    let product_data: Vec<_> = functions.iter().filter_map(|function| read(function, "vpd")).collect();
    if product_data.is_empty() {
        // Only root may read that, and the monitor is not root.
        return functions.iter().filter(|function| has(function, "device", CONNECTX_7)).count()
            > MOST_PORTS_OF_A_CARD;
    }
    product_data.iter().any(|data| data.windows(MARK.len()).any(|bytes| bytes == MARK))
}
