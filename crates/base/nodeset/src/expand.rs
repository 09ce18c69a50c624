use crate::{
    Error, MAX_NAME_BYTES, MAX_NAMES,
    parse::{Part, Pattern, Run, digits, each_pattern},
};

/// How many names `expand` would give, or its error, in time linear in the text.
pub fn count(text: &str) -> Result<usize, Error> {
    let mut total = 0_u64;
    each_pattern(text, |pattern| {
        let names = pattern.parts.iter().map(choices).fold(1, u64::saturating_mul);
        total = total.saturating_add(names);
        let message = if total > MAX_NAMES as u64 {
            format!("this stands for more than {MAX_NAMES} names, which is the limit")
        } else if pattern.parts.iter().map(longest).sum::<usize>() > MAX_NAME_BYTES {
            format!("this name is longer than {MAX_NAME_BYTES} bytes, which is the limit")
        } else {
            return Ok(());
        };
        Err(Error::new(pattern.offset, message))
    })?;
    Ok(total as usize)
}

/// Expands `text` in written order; of several bracket groups, the last changes fastest.
///
/// Any text expands, addresses too: `NodeName` says what is a name. Blank text is the empty set.
pub fn expand(text: &str) -> Result<Vec<String>, Error> {
    let mut names = Vec::with_capacity(count(text)?);
    each_pattern(text, |pattern| {
        names.extend(names_of(&pattern));
        Ok(())
    })?;
    Ok(names)
}

fn choices(part: &Part) -> u64 {
    match part {
        Part::Text(_) => 1,
        Part::Numbers(runs) => runs.iter().map(|run| run.last - run.first + 1).fold(0, u64::saturating_add),
    }
}

fn longest(part: &Part) -> usize {
    match part {
        Part::Text(text) => text.len(),
        Part::Numbers(runs) => runs.iter().map(|run| run.width.max(digits(run.last))).max().unwrap_or(0),
    }
}

fn names_of(pattern: &Pattern) -> Vec<String> {
    let mut names = vec![String::new()];
    for part in &pattern.parts {
        match part {
            Part::Text(text) => names.iter_mut().for_each(|name| name.push_str(text)),
            Part::Numbers(runs) => {
                names = names.iter().flat_map(|stem| numbered(stem, runs)).collect();
            }
        }
    }
    names
}

fn numbered(stem: &str, runs: &[Run]) -> impl Iterator<Item = String> {
    runs.iter().flat_map(move |&Run { first, last, width }| {
        (first..=last).map(move |number| format!("{stem}{number:0width$}"))
    })
}
