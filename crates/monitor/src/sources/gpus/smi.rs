//! nvidia-smi's answer to `agent::probe::smi::READINGS`. What it does not know, it writes as words in brackets.

use agent::probe::smi::{READINGS, is_a_failure, tells_of_a_lost_gpu, tells_of_no_gpu};

use super::{bytes, figure};
use crate::feed::{Gpu, GpuListing};

const LONGEST_QUOTE: usize = 200;

fn quoted(text: &str) -> String {
    text.trim().chars().take(LONGEST_QUOTE).collect()
}

pub fn parse(node: &str, text: &str) -> Result<(Vec<Gpu>, GpuListing), String> {
    let (mut gpus, mut may_be_split) = (Vec::new(), false);
    let mut listing = GpuListing { node: node.to_owned(), ..GpuListing::default() };
    for line in text.lines() {
        let row = READINGS.row(line);
        let failure = row.into_iter().flatten().find(|cell| is_a_failure(cell));
        match row.and_then(|cells| gpu(node, cells)).zip(row).filter(|_| !tells_of_a_lost_gpu(line)) {
            Some((gpu, cells)) => {
                // A card that is split by MIG has no utilization, and its instances are not listed.
                may_be_split |= gpu.utilization.is_none() && !gpu.needs_reset && !is_a_failure(cells[2]);
                listing
                    .failures
                    .extend(failure.filter(|_| !gpu.needs_reset).map(|cell| (gpu.index, quoted(cell))));
                gpus.push(gpu);
            }
            None if failure.is_some() || tells_of_a_lost_gpu(line) => listing.losses.push(quoted(line)),
            None if tells_of_no_gpu(line) => listing.complaint = Some(quoted(line)),
            None => {}
        }
    }
    if gpus.is_empty() && listing.losses.is_empty() && listing.complaint.is_none() {
        return Err(format!("nvidia-smi lists no GPU: {}", quoted(text)));
    }
    listing.devices = (!may_be_split).then_some(gpus.len());
    Ok((gpus, listing))
}

fn gpu(node: &str, cells: [&str; 9]) -> Option<Gpu> {
    let [index, uuid, busy, used, total, temperature, power, errors, model] = cells;
    let word = |text: &str| {
        (!text.is_empty() && !text.starts_with('[') && !is_a_failure(text)).then(|| text.to_owned())
    };
    Some(Gpu {
        node: node.to_owned(),
        index: index.parse().ok()?,
        uuid: word(uuid),
        model: word(model),
        read_from: "nvidia-smi".to_owned(),
        utilization: figure(busy).map(|percent| percent / 100.0),
        memory_used_bytes: figure(used).map(bytes),
        memory_total_bytes: figure(total).map(bytes),
        temperature_celsius: figure(temperature),
        power_watts: figure(power),
        uncorrected_ecc_errors: errors.parse().ok(),
        uncorrectable_remapped_rows: None,
        row_remap_failed: None,
        needs_reset: cells.iter().any(|cell| cell.contains("requires reset")),
        last_xid: None,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn what_it_does_not_know_is_not_zero() {
        let text = "0, GPU-a, 97, 1024, 32768, 61, 251.30, 2, Tesla V100, SXM2\r\n\
                    Unable to determine the device handle for GPU1: 0000:3B:00.0: Unknown Error\n\
                    2, GPU-c, [N/A], 0, 24564, [GPU requires reset], [Not Supported], [N/A], RTX 4090\n";
        let (gpus, listing) = parse("n1", text).unwrap();
        let [well, sick] = &gpus[..] else { panic!() };
        assert_eq!((listing.devices, listing.losses.len(), sick.needs_reset), (Some(2), 1, true));
        assert_eq!((well.utilization, well.memory_used_bytes), (Some(0.97), Some(1 << 30)));
        assert_eq!((well.model.as_deref(), well.uncorrected_ecc_errors), (Some("Tesla V100, SXM2"), Some(2)));
        assert_eq!((sick.index, sick.memory_used_bytes, sick.uncorrected_ecc_errors), (2, Some(0), None));
        assert_eq!([sick.utilization, sick.temperature_celsius, sick.power_watts], [None; 3]);
        let devices = |text| parse("n1", text).map(|(_, listing)| listing.devices);
        assert_eq!(devices("No devices were found\n"), Ok(Some(0)));
        assert_eq!(devices("0, GPU-a, [N/A], 87, 81559, 30, 70.1, 0, NVIDIA H100\n"), Ok(None));
        assert_eq!(devices("what?\n").unwrap_err(), "nvidia-smi lists no GPU: what?");
    }

    proptest! {
        #![proptest_config(crate::sources::seeded())]

        #[test]
        fn no_figure_is_negative_or_endless(line in r"1(, (-1|NaN|inf|1e99|7|é|)){8}") {
            let power = parse("n1", &line).unwrap().0[0].power_watts;
            prop_assert!(power.is_none_or(|watts| watts == 7.0));
        }
    }
}
