//! `node maintenance`.

use connection::{Error, Window};
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use protocol::Problem;
use serde_json::json;

use super::{Done, Loaded, joined_ranges};
use crate::{
    cli::{Global, Maintenance},
    output::{self, Ending},
    show, terminal,
};

pub fn maintenance(global: &Global, asked: &Maintenance) -> Done {
    let times = asked.start.as_deref().zip(asked.duration.as_deref());
    let times = times
        .map(|(start, duration)| Ok::<_, Error>((start_second(start)?, minutes("--duration", duration)?)))
        .transpose()?;
    let Loaded { cluster, selection, .. } =
        Loaded::with_nodes(global, joined_ranges(&asked.names, global).as_deref())?;
    let access = terminal::access(global)?;
    let (windows, warnings) = match (times, &asked.cancel) {
        (Some((start, minutes)), _) => {
            let (window, warnings) = operate::reserve_window(&cluster, &selection, start, minutes, &access)?;
            (vec![window], warnings)
        }
        (None, Some(name)) => (operate::cancel_window(&cluster, name, &access)?, Vec::new()),
        (None, None) => (operate::list_windows(&cluster, &access)?, Vec::new()),
    };
    if global.json {
        output::print_json(&json!({ "windows": windows, "warnings": warnings }));
    } else if windows.is_empty() {
        output::print("No maintenance window is reserved.\n");
    } else {
        let row = |window: &Window| {
            [window.name.clone(), show::time(window.start), show::time(window.end), window.nodes.clone()]
        };
        output::print(&text::table(["NAME", "START", "END", "NODES"], windows.iter().map(row)));
    }
    show::warnings(&warnings);
    Ok(Ending::Fine)
}

fn minutes(flag: &str, text: &str) -> Result<u32, Error> {
    let wrong = || {
        Error::Usage(Problem::new(
            format!("{flag} {text:?} is not a length of time"),
            "write one such as 90m, 4h or 1d12h",
        ))
    };
    spec::parse_minutes(text).flatten().ok_or_else(wrong)
}

fn start_second(text: &str) -> Result<i64, Error> {
    let now = Timestamp::now().as_second();
    if let Some(delay) = text.trim_start_matches("now").strip_prefix('+') {
        return Ok(now + 60 * i64::from(minutes("--start", delay)?));
    }
    let local = || Some(TimeZone::system().to_timestamp(text.parse::<DateTime>().ok()?).ok()?.as_second());
    let given = text.parse::<Timestamp>().ok().map(|time| time.as_second()).or_else(local);
    let cause = match given {
        _ if text == "now" => return Ok(now),
        Some(start) if start >= now => return Ok(start),
        Some(_) => "has passed",
        None => "is not a time",
    };
    Err(Error::Usage(Problem::new(
        format!("--start {text:?} {cause}"),
        "write `now`, a delay such as +2d, or a time such as 2027-01-05T08:00",
    )))
}
