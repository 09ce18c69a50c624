//! nvidia-smi's answer to `probe::gpus::SMI_FIELDS`. What it does not know, it writes as words in brackets.

use super::{bytes, figure};
use crate::feed::Gpu;

pub fn parse(node: &str, text: &str) -> Result<Vec<Gpu>, String> {
    let gpus: Vec<_> = text.lines().filter_map(|line| gpu(node, line)).collect();
    if gpus.is_empty() {
        let said: String = text.trim().chars().take(200).collect();
        return Err(format!("nvidia-smi lists no GPU: {said}"));
    }
    Ok(gpus)
}

fn gpu(node: &str, line: &str) -> Option<Gpu> {
    let fields: Vec<_> = line.splitn(9, ',').map(str::trim).collect();
    let [index, uuid, busy, used, total, temperature, power, errors, model] = fields[..] else { return None };
    let word = |text: &str| (!text.is_empty() && !text.starts_with('[')).then(|| text.to_owned());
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
        let [well, sick] = &parse("n1", text).unwrap()[..] else { panic!() };
        assert_eq!((well.utilization, well.memory_used_bytes), (Some(0.97), Some(1 << 30)));
        assert_eq!((well.model.as_deref(), well.uncorrected_ecc_errors), (Some("Tesla V100, SXM2"), Some(2)));
        assert_eq!((sick.index, sick.memory_used_bytes, sick.uncorrected_ecc_errors), (2, Some(0), None));
        assert_eq!([sick.utilization, sick.temperature_celsius, sick.power_watts], [None; 3]);
        assert_eq!(
            parse("n1", "No devices were found\n").unwrap_err(),
            "nvidia-smi lists no GPU: No devices were found"
        );
    }

    proptest! {
        #![proptest_config(crate::sources::seeded())]

        #[test]
        fn no_figure_is_negative_or_endless(line in r"1(, (-1|NaN|inf|1e99|7|é|)){8}") {
            let power = parse("n1", &line).unwrap()[0].power_watts;
            prop_assert!(power.is_none_or(|watts| watts == 7.0));
        }
    }
}
