//! The metrics of DCGM's exporter. Which of them it has depends on its settings.

use std::collections::BTreeMap;

use super::{bytes, figure};
use crate::feed::{Gpu, GpuListing};

/// A GPU, or with MIG one of its instances: each metric by its name.
type Figures<'a> = BTreeMap<&'a str, f64>;

#[derive(Default)]
struct Card<'a> {
    uuid: Option<String>,
    model: Option<String>,
    instances: BTreeMap<Option<String>, Figures<'a>>,
}

pub fn parse(node: &str, text: &str) -> Result<(Vec<Gpu>, GpuListing), String> {
    let mut cards: BTreeMap<u32, Card> = BTreeMap::new();
    for (name, mut labels, value) in text.lines().filter_map(sample) {
        // NVSwitches and processors have other labels.
        let Some(index) = labels.get("gpu").and_then(|index| index.parse().ok()) else { continue };
        let card = cards.entry(index).or_default();
        card.uuid = labels.remove("UUID").or(labels.remove("uuid")).or(card.uuid.take());
        card.model = labels.remove("modelName").or(card.model.take());
        card.instances.entry(labels.remove("GPU_I_ID")).or_default().extend(value.map(|value| (name, value)));
    }
    if cards.is_empty() {
        return Err("DCGM's exporter lists no GPU".to_owned());
    }
    let devices = cards.values().map(|card| card.instances.keys().flatten().count().max(1)).sum();
    let listing = GpuListing { node: node.to_owned(), devices: Some(devices), ..GpuListing::default() };
    Ok((cards.into_iter().map(|(index, card)| gpu(node, index, card)).collect(), listing))
}

fn gpu(node: &str, index: u32, card: Card) -> Gpu {
    let all =
        |name: &'static str| card.instances.values().filter_map(move |figures| figures.get(name).copied());
    // Instances repeat what belongs to the card, and each has its own memory.
    let most = |name| all(name).reduce(f64::max);
    let memory = |name| {
        card.instances
            .get(&None)
            .and_then(|whole| whole.get(name).copied())
            .or(all(name).reduce(|a, b| a + b))
    };
    let used = memory("DEV_FB_USED");
    let parts = || Some(used? + memory("DEV_FB_FREE")? + memory("DEV_FB_RESERVED").unwrap_or(0.0));
    Gpu {
        node: node.to_owned(),
        index,
        read_from: "dcgm".to_owned(),
        utilization: most("DEV_GPU_UTIL").map(|percent| percent / 100.0),
        memory_used_bytes: used.map(bytes),
        memory_total_bytes: memory("DEV_FB_TOTAL").or_else(parts).map(bytes),
        temperature_celsius: most("DEV_GPU_TEMP"),
        power_watts: most("DEV_POWER_USAGE"),
        uncorrected_ecc_errors: most("DEV_ECC_DBE_VOL_TOTAL").map(|count| count as u64),
        uncorrectable_remapped_rows: most("DEV_UNCORRECTABLE_REMAPPED_ROWS").map(|count| count as u64),
        row_remap_failed: most("DEV_ROW_REMAP_FAILURE").map(|flag| flag > 0.0),
        needs_reset: false,
        last_xid: most("DEV_XID_ERRORS").map(|code| code as u32),
        uuid: card.uuid,
        model: card.model,
    }
}

/// `DCGM_FI_NAME{label="text",...} VALUE`
fn sample(line: &str) -> Option<(&str, BTreeMap<&str, String>, Option<f64>)> {
    let (name, mut rest) = line.strip_prefix("DCGM_FI_")?.split_once('{')?;
    let mut labels = BTreeMap::new();
    loop {
        rest = rest.trim_start_matches([',', ' ']);
        if let Some(after) = rest.strip_prefix('}') {
            return Some((name, labels, after.split_whitespace().next().and_then(figure)));
        }
        let (label, quoted) = rest.split_once("=\"")?;
        let (mut text, mut characters) = (String::new(), quoted.chars());
        loop {
            match characters.next()? {
                '"' => break,
                '\\' => text.push(characters.next().map(|c| if c == 'n' { '\n' } else { c })?),
                other => text.push(other),
            }
        }
        labels.insert(label, text);
        rest = characters.as_str();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn whole_cards_and_split_ones_are_read() {
        let text = r#"
DCGM_FI_DEV_GPU_UTIL{gpu="0", UUID="GPU-a",device="nvidia0",modelName="NVIDIA A100",Hostname="x"} 50
DCGM_FI_DEV_FB_USED{gpu="0",UUID="GPU-a"} 1024
DCGM_FI_DEV_FB_FREE{gpu="0",UUID="GPU-a"} 3072 1700000000000
DCGM_FI_DEV_GPU_TEMP{gpu="0",UUID="GPU-a"} 9223372036854775794
DCGM_FI_DEV_XID_ERRORS{gpu="0",err_code="79",err_msg="GPU has fallen off the bus"} 79
DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS{gpu="0"} 2
DCGM_FI_DEV_ROW_REMAP_FAILURE{gpu="0"} 0
DCGM_FI_DEV_NVSWITCH_TEMPERATURE_CURRENT{nvswitch="0"} 40
DCGM_FI_DEV_FB_USED{gpu="1",GPU_I_PROFILE="1g.5gb",GPU_I_ID="7"} 512
DCGM_FI_DEV_FB_USED{gpu="1",GPU_I_PROFILE="1g.5gb",GPU_I_ID="8"} 512
DCGM_FI_DEV_POWER_USAGE{gpu="1",GPU_I_ID="7"} 88.5
DCGM_FI_DEV_POWER_USAGE{gpu="1",GPU_I_ID="8"} 88.5"#;
        let (gpus, listing) = parse("n1", text).unwrap();
        let [whole, split] = &gpus[..] else { panic!() };
        assert_eq!(
            (listing.devices, whole.uncorrectable_remapped_rows, whole.row_remap_failed),
            (Some(3), Some(2), Some(false))
        );
        assert_eq!((whole.utilization, whole.memory_total_bytes), (Some(0.5), Some(4 << 30)));
        assert_eq!((whole.model.as_deref(), whole.last_xid), (Some("NVIDIA A100"), Some(79)));
        assert_eq!((whole.temperature_celsius, whole.uncorrected_ecc_errors), (None, None));
        assert_eq!((split.memory_used_bytes, split.power_watts), (Some(1 << 30), Some(88.5)));
        assert_eq!((split.utilization, split.memory_total_bytes), (None, None));
    }

    proptest! {
        #![proptest_config(crate::sources::seeded())]

        #[test]
        fn a_label_keeps_any_text(model in r#"(gpu="9"|[\\",} é\n]){0,8}"#) {
            let escaped = model.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            let (gpus, _) = parse("n1", &format!("DCGM_FI_DEV_GPU_UTIL{{gpu=\"1\",modelName=\"{escaped}\"}} 1")).unwrap();
            prop_assert_eq!((gpus[0].index, gpus[0].model.as_ref()), (1, Some(&model)));
        }

        #[test]
        fn survives_any_text(text in r#"DCGM_FI_A\{(gpu=|[\\",}1 é]){0,12}"#) {
            let _ = parse("n1", &text);
        }
    }
}
