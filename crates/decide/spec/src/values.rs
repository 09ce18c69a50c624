//! The forms of names, paths, sizes and times. Each lists what it allows, so no shell syntax passes.

use std::{
    ops::RangeInclusive,
    path::{self, Path, PathBuf},
};

use text::size::{self, BadSize};

use crate::{
    fault::Fault,
    field::{Field, Text},
};

/// A kind of name: ASCII letters and digits, and some punctuation after the first character.
pub struct Word {
    pub what: &'static str,
    pub punctuation: &'static str,
    pub max_length: usize,
}

impl Word {
    pub fn check(&self, text: &Text) -> Result<String, Fault> {
        let Self { what, punctuation, max_length } = self;
        let word = text.value;
        if word.len() <= *max_length
            && word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
        {
            return Ok(word.to_owned());
        }
        Err(text.malformed(
            format!("{} cannot be {what}", text.quoted()),
            format!(
                "use 1 to {max_length} ASCII letters, digits and `{punctuation}`, with a letter or digit first"
            ),
        ))
    }
}

/// The name of a user or a group on the nodes.
pub fn login_name(text: &Text, what: &'static str) -> Result<String, Fault> {
    let name = Word { what, punctuation: "-_.", max_length: 32 }.check(text)?;
    if name.bytes().all(|byte| byte.is_ascii_digit()) {
        let help = format!("write {what} here, not its number");
        return Err(Fault::new(&text.span, format!("`{name}` would be read as a uid or gid"), help));
    }
    Ok(name)
}

/// An absolute path on the nodes, without repeated or trailing slashes.
pub fn folder(text: &Text) -> Result<String, Fault> {
    let refuse =
        |why: &str, help: &str| Err(text.malformed(format!("the path {} {why}", text.quoted()), help));
    let parts: Vec<_> = text.value.split('/').filter(|part| !["", "."].contains(part)).collect();
    if let Some(c) = text.value.chars().find(|&c| !c.is_alphanumeric() && !"/._-+@".contains(c)) {
        refuse(&format!("holds {c:?}"), "use only letters, digits and `/._-+@`")
    } else if !text.value.starts_with('/') {
        refuse("is relative", "write the whole path on the nodes, starting with /")
    } else if parts.contains(&"..") {
        refuse("holds `..`", "write the folder's real path")
    } else if parts.is_empty() {
        refuse("is the root folder", "name a folder under it, such as /srv/shared")
    } else if text.value.len() > 1024 {
        refuse("is too long", "keep it within 1024 bytes")
    } else {
        Ok(format!("/{}", parts.join("/")))
    }
}

/// A path on the admin's machine, relative to the cluster file `file`.
pub fn local_path(text: &Text, file: &Path) -> Result<PathBuf, Fault> {
    let path = match text.value.strip_prefix("~/") {
        Some(rest) => std::env::home_dir().map(|home| home.join(rest)),
        None => Some(file.parent().unwrap_or(Path::new("")).join(text.value)),
    };
    path.and_then(|path| path::absolute(path).ok()).ok_or_else(|| {
        let message = format!("the path {} starts from a folder that cannot be found", text.quoted());
        Fault::new(&text.span, message, "write an absolute path")
    })
}

const MODE_HELP: &str = r#"write 3 or 4 octal digits in quotes, as in mode = "2775""#;

pub fn mode(field: &Field) -> Result<u32, Fault> {
    if field.is_integer() {
        return Err(Fault::new(
            &field.span(),
            "`mode` needs quotes, or it would be a decimal number",
            MODE_HELP,
        ));
    }
    octal_mode(&field.text()?)
}

pub fn octal_mode(text: &Text) -> Result<u32, Fault> {
    let well_formed =
        (3..=4).contains(&text.value.len()) && text.value.bytes().all(|byte| byte.is_ascii_digit());
    let mode = u32::from_str_radix(text.value, 8).ok().filter(|_| well_formed);
    mode.ok_or_else(|| text.malformed(format!("{} is not a mode", text.quoted()), MODE_HELP))
}

/// Bytes.
pub fn size(field: &Field, range_mib: RangeInclusive<u64>) -> Result<u64, Fault> {
    const HELP: &str = "units are binary: 1G is 1024M";
    if field.is_integer() {
        return Err(Fault::new(&field.span(), BadSize::NoUnit.to_string(), HELP));
    }
    let text = field.text()?;
    let bytes = size::parse(text.value).map_err(|error| text.malformed(error.to_string(), HELP))?;
    if range_mib.contains(&(bytes >> 20)) {
        return Ok(bytes);
    }
    let help = format!("check the unit; it may be from {}M to {}T", range_mib.start(), range_mib.end() >> 20);
    Err(Fault::new(&text.span, format!("{} cannot be {}", field.key.quoted(), text.quoted()), help))
}

const TIME_HELP: &str = r#"write a time such as "90m", "12h", "1d12h", "2-00:00:00" or "infinite""#;

/// Minutes, or `None` for no limit.
pub fn time_limit(text: &Text) -> Result<Option<u32>, Fault> {
    parse_minutes(text.value).ok_or_else(|| {
        text.malformed(format!("{} is not a time limit that Slurm can use", text.quoted()), TIME_HELP)
    })
}

/// `None` for what is no time, and `Some(None)` for no limit.
pub fn parse_minutes(text: &str) -> Option<Option<u32>> {
    let lower = text.trim_matches(' ').to_ascii_lowercase();
    let for_slurm = minutes_with_units(&lower).map_or(lower, |minutes| minutes.to_string());
    slurm::parse_minutes(&for_slurm).ok().filter(|&limit| limit != Some(0))
}

/// Like `time_limit`, for a key, where a bare number is likelier a slip than minutes.
pub fn time(field: &Field) -> Result<Option<u32>, Fault> {
    if field.is_integer() {
        return Err(Fault::new(&field.span(), "a time limit needs a unit", TIME_HELP));
    }
    time_limit(&field.text()?)
}

fn minutes_with_units(mut text: &str) -> Option<u32> {
    let mut total = None;
    for (unit, minutes) in [('w', 7 * 24 * 60), ('d', 24 * 60), ('h', 60), ('m', 1)] {
        if let Some((number, rest)) = text.split_once(unit) {
            let part = number.trim_matches(' ').parse::<u32>().ok()?.checked_mul(minutes)?;
            total = Some(part.checked_add(total.unwrap_or(0))?);
            text = rest;
        }
    }
    total.filter(|_| text.is_empty())
}
