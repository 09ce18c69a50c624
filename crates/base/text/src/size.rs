#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum BadSize {
    #[error("a size needs a unit, as in \"512M\" or \"2G\"")]
    NoUnit,
    #[error("a size is a number and one of the units K, M, G, T and P, as in \"1.5T\"")]
    Malformed,
    #[error("this size is too large")]
    TooLarge,
}

/// Bytes in "2G", "1.5T", "384GiB" or "2 GB". Every unit is binary; part of a byte is dropped.
pub fn parse_size(text: &str) -> Result<u64, BadSize> {
    let text = text.trim_matches(' ');
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
    if whole.is_empty() || fraction.is_empty() || fraction.contains('.') || fraction.len() > 18 {
        return Err(BadSize::Malformed);
    }
    let shift = match unit.trim_start_matches(' ').to_ascii_lowercase().as_str() {
        "" => return Err(BadSize::NoUnit),
        "b" => 0,
        "k" | "kb" | "ki" | "kib" => 10,
        "m" | "mb" | "mi" | "mib" => 20,
        "g" | "gb" | "gi" | "gib" => 30,
        "t" | "tb" | "ti" | "tib" => 40,
        "p" | "pb" | "pi" | "pib" => 50,
        _ => return Err(BadSize::Malformed),
    };
    let scaled =
        |digits: &str| digits.parse::<u64>().map(|n| u128::from(n) << shift).or(Err(BadSize::TooLarge));
    let bytes = scaled(whole)? + scaled(fraction)? / 10_u128.pow(fraction.len() as u32);
    bytes.try_into().or(Err(BadSize::TooLarge))
}
