use crate::{Error, error::excerpt};

/// Slurm counts the seconds of a limit in a signed 32-bit number.
const MAX_MINUTES: u64 = i32::MAX as u64 / 60 - 1;

/// Reads a time limit as Slurm does: `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`.
///
/// Seconds round up to a minute. `None` is no limit.
pub fn parse_minutes(text: &str) -> Result<Option<u32>, Error> {
    if ["INFINITE", "UNLIMITED", "-1"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
        return Ok(None);
    }
    let Some(seconds) = seconds(text) else {
        let forms = "minutes, hours:minutes:seconds, days-hours or INFINITE";
        return Err(Error::new(format!("{} is not a time; write {forms}", excerpt(text))));
    };
    match seconds.div_ceil(60) {
        minutes @ ..=MAX_MINUTES => Ok(Some(minutes as u32)),
        _ => Err(Error::new(format!("{} is longer than Slurm can count; write INFINITE", excerpt(text)))),
    }
}

fn seconds(text: &str) -> Option<u64> {
    let number = |part: &str| {
        let digits = !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        digits.then(|| u64::from(part.parse().unwrap_or(u32::MAX)))
    };
    let (days, clock) = match text.split_once('-') {
        Some((days, clock)) => (Some(number(days)?), clock),
        None => (None, text),
    };
    let parts: Vec<u64> = clock.splitn(3, ':').map(number).collect::<Option<_>>()?;
    let units: &[u64] = if days.is_some() || parts.len() == 3 { &[3600, 60, 1] } else { &[60, 1] };
    Some(days.unwrap_or(0) * 86_400 + parts.iter().zip(units).map(|(part, unit)| part * unit).sum::<u64>())
}

/// Writes a time limit as `scontrol` shows it, or `INFINITE`.
pub fn format_minutes(minutes: Option<u32>) -> String {
    let Some(minutes) = minutes else { return "INFINITE".to_owned() };
    let clock = format!("{:02}:{:02}:00", minutes / 60 % 24, minutes % 60);
    match minutes / 1440 {
        0 => clock,
        days => format!("{days}-{clock}"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_every_spelling() {
        for (text, minutes) in
            [("90", 90), ("90:01", 91), ("1:30:00", 90), ("2-1", 2940), ("2-1:5", 2945), ("0-0:0:1", 1)]
        {
            assert_eq!(parse_minutes(text), Ok(Some(minutes)), "{text}");
        }
        assert_eq!(parse_minutes("unlimited"), Ok(None));
        for text in ["", "1h", "1:2:3:4", "1-2-3", "+5", "1:", "99999999999999999999-0"] {
            assert!(parse_minutes(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn reads_what_it_writes(minutes in proptest::option::of(0..=MAX_MINUTES as u32)) {
            prop_assert_eq!(parse_minutes(&format_minutes(minutes)), Ok(minutes));
        }

        #[test]
        fn survives_any_text(text in "[0-9:é-]{0,30}") {
            let _ = parse_minutes(&text);
        }
    }
}
