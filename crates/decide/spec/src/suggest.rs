//! "Did you mean".

/// The known word that `word` most likely stands for.
pub fn nearest<'k>(word: &str, known: impl IntoIterator<Item = &'k str>) -> Option<&'k str> {
    // Comparing is quadratic in length, and no known word is this long.
    if word.len() > 100 {
        return None;
    }
    let word = word.to_ascii_lowercase();
    let close = known.into_iter().filter_map(|candidate| {
        let lower = candidate.to_ascii_lowercase();
        let distance = strsim::osa_distance(&word, &lower);
        let shorter = word.len().min(lower.len());
        let shortened = shorter >= 3 && (lower.contains(&word) || word.starts_with(&lower));
        (distance <= (word.len().max(lower.len()) / 3).max(1) || shortened).then_some((distance, candidate))
    });
    close.min_by_key(|&(distance, _)| distance).map(|(_, candidate)| candidate)
}

/// Suggests the nearest of a few choices, or lists them all.
pub fn choose<'k>(word: &str, known: impl IntoIterator<Item = &'k str> + Clone) -> String {
    nearest(word, known.clone()).map_or_else(|| one_of(known), did_you_mean)
}

pub fn did_you_mean(word: &str) -> String {
    format!("did you mean `{word}`?")
}

pub fn one_of<'k>(known: impl IntoIterator<Item = &'k str>) -> String {
    format!("use one of: {}", known.into_iter().collect::<Vec<_>>().join(", "))
}
