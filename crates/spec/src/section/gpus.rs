//! `gpus` in a node group's `hardware`.

use crate::{
    GpuGroup,
    fault::{Fault, quoted},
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
    let lower = text.value.to_ascii_lowercase();
    if ["0", "none"].contains(&lower.trim_matches(' ')) {
        return Ok(Vec::new());
    }
    let fault = |message: String, help: &str| Err(Fault::new(&text.span, message, help));
    let (mut groups, mut total) = (Vec::<GpuGroup>::new(), 0_u32);
    for part in lower.split(',') {
        let group = group(&Text { value: part.trim_matches(' '), span: text.span.clone() })?;
        if groups.first().is_some_and(|first| first.model.is_none() || group.model.is_none()) {
            return fault("among several groups of GPUs, each needs a model".to_owned(), HELP);
        }
        if let Some(model) =
            group.model.as_ref().filter(|_| groups.iter().any(|old| old.model == group.model))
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

fn group(text: &Text) -> Result<GpuGroup, Fault> {
    if text.value.starts_with("gpu:") {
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
        // Slurm would take a leading digit for the count.
        if !model.starts_with(|c: char| c.is_ascii_alphabetic()) {
            let message = format!("the GPU model {} does not start with a letter", quoted(model));
            return Err(Fault::new(
                &text.span,
                message,
                r#"put the model's family first, as in "rtx4090:2""#,
            ));
        }
        MODEL.check(&Text { value: model, span: text.span.clone() })
    };
    Ok(GpuGroup { model: model.map(checked).transpose()?, count })
}
