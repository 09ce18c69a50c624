//! `gpus` in a node group's `hardware`.

use slurm::gres::Resource;

use crate::{
    GpuGroup,
    fault::Fault,
    field::{Field, Text},
    layout::GPUS,
    values::Word,
};

const MODEL: Word = Word { what: "a GPU model", punctuation: "-_.", max_length: 63 };
const HELP: &str = r#"write a count with or without a model, as in "v100:8", "a100:2,v100:2", 8 or "none""#;

pub fn read(field: &Field) -> Result<Vec<GpuGroup>, Fault> {
    if field.is_integer() {
        let count = field.number(&GPUS)?;
        return Ok(Vec::from_iter((count > 0).then_some(GpuGroup { model: None, count })));
    }
    let text = field.text()?;
    text.pasted().map_or(Ok(()), Err)?;
    if ["0", "none"].iter().any(|word| text.value.trim_matches(' ').eq_ignore_ascii_case(word)) {
        return Ok(Vec::new());
    }
    let fault = |message: String, help: &str| Err(Fault::new(&text.span, message, help));
    let (mut groups, mut total) = (Vec::<GpuGroup>::new(), 0_u32);
    for part in text.value.split(',') {
        let group = group(&Text { value: part.trim_matches(' '), span: text.span.clone() })?;
        if groups.first().is_some_and(|first| first.model.is_none() || group.model.is_none()) {
            return fault("among several groups of GPUs, each needs a model".to_owned(), HELP);
        }
        let listed = || groups.iter().filter_map(|old| old.model.as_ref());
        if let Some(model) = &group.model
            && listed().any(|old| old.eq_ignore_ascii_case(model))
        {
            return fault(format!("the model `{model}` is listed twice"), "list it once, with the sum");
        }
        total = total.saturating_add(group.count);
        if total > *GPUS.end() {
            return fault(
                format!("a node can have at most {} GPUs", GPUS.end()),
                "give the count for one node",
            );
        }
        groups.push(group);
    }
    Ok(groups)
}

/// Whether the GPUs that a node's `Gres` names are just these.
pub fn are_all_of(named: &[Resource], gpus: &[GpuGroup]) -> bool {
    let is_named = |group: &GpuGroup| {
        named.iter().any(|item| item.model == group.model.as_deref() && item.count == u64::from(group.count))
    };
    named.iter().filter(|item| item.count > 0).count() == gpus.len() && gpus.iter().all(is_named)
}

/// The model keeps its case, because a job must ask for it in the same.
fn group(text: &Text) -> Result<GpuGroup, Fault> {
    if text.value.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("gpu:")) {
        return Err(Fault::new(&text.span, "`gpus` is written without Slurm's `gpu:`", HELP));
    }
    let (model, count) = match text.value.split_once(':') {
        Some((model, count)) => (Some(model.trim_matches(' ')), count.trim_matches(' ')),
        None => (None, text.value),
    };
    let count = count.parse().ok().filter(|&count| count > 0).ok_or_else(|| {
        Fault::new(&text.span, format!("{} does not end in a count above 0", text.quoted()), HELP)
    })?;
    let checked = |model: &str| {
        if model.eq_ignore_ascii_case("no_consume") {
            return Err(Fault::new(&text.span, "Slurm reads `no_consume` as a flag, not a model", HELP));
        }
        MODEL.check(&Text { value: model, span: text.span.clone() })
    };
    Ok(GpuGroup { model: model.map(checked).transpose()?, count })
}
