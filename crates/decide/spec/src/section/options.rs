//! Tables of `slurm.conf` options: their names and values. Each caller knows which clash with its keys.

use std::collections::HashMap;

use slurm::options::{self, Scope, Section};

use crate::{
    SlurmOption,
    fault::{Fault, Faults, Span, gather, quoted},
    field::{Field, Table, Text},
    key_check,
    suggest::{did_you_mean, nearest},
};

/// Words that begin a line of their own. They are recognised only to say what replaces them.
const LINE_STARTS: [&str; 3] = ["NodeName", "PartitionName", "Include"];

/// Options whose value is prose, in which typographic characters may be meant.
const PROSE: [&str; 3] = ["Comment", "Extra", "Reason"];

pub struct Written {
    /// In Slurm's own spelling.
    pub name: &'static str,
    pub value: String,
    pub key_span: Span,
    pub value_span: Span,
}

impl Written {
    pub fn text(&self) -> Text<'_> {
        Text { value: &self.value, span: self.value_span.clone() }
    }

    /// The fault for an option that another key always decides.
    pub fn set_by(&self, key: &str) -> Fault {
        let message = format!("`{}` cannot be an option: it comes from {key}", self.name);
        Fault::new(&self.key_span, message, format!("remove it and use {key}"))
    }

    pub fn contradicts(&self, key: &str, span: &Span) -> Fault {
        let message = format!("{} contradicts {key}", quoted(&format!("{}={}", self.name, self.value)));
        Fault::new(&self.key_span, message, "remove the option, or make the two agree").against(span)
    }

    /// Drops the option if it only repeats `key`.
    pub fn must_agree(&self, agrees: bool, key: &str, span: &Span) -> Result<bool, Fault> {
        if agrees { Ok(false) } else { Err(self.contradicts(key, span)) }
    }

    /// Lets the option through unless the file has `set` the key, with which it must then agree.
    pub fn yields_to<T>(
        &self,
        set: &Option<(T, Span)>,
        key: &str,
        agrees: impl FnOnce(&T) -> bool,
    ) -> Result<bool, Fault> {
        set.as_ref().map_or(Ok(true), |(value, span)| self.must_agree(agrees(value), key, span))
    }

    /// Drops the option, whose value `given` becomes that of `key` unless the file has set it.
    pub fn settle<T: PartialEq>(
        &self,
        given: T,
        key: &str,
        set: &mut Option<(T, Span)>,
    ) -> Result<bool, Fault> {
        match set {
            Some((value, span)) => self.must_agree(*value == given, key, span),
            None => {
                *set = Some((given, self.key_span.clone()));
                Ok(false)
            }
        }
    }
}

/// Reads the `options` of `owner` in written order, keeping those that `passes` lets through.
pub fn read(
    owner: &Table,
    scope: Scope,
    passes: impl FnMut(&Written) -> Result<bool, Fault>,
) -> Result<Vec<SlurmOption>, Faults> {
    read_fields(&owner.fields_of("options")?, scope.into(), passes)
}

pub fn read_fields(
    fields: &[Field],
    section: Section,
    mut passes: impl FnMut(&Written) -> Result<bool, Fault>,
) -> Result<Vec<SlurmOption>, Faults> {
    let mut seen = HashMap::new();
    let kept = gather(fields.iter().map(|field| {
        let option = written(field, section)?;
        if let Some(first) = seen.insert(option.name, option.key_span.clone()) {
            let message = format!("the option `{}` is given twice", option.name);
            return Err(Fault::new(&option.key_span, message, "keep one; Slurm ignores case").against(&first));
        }
        let values = if !passes(&option)? {
            Vec::new()
        } else if options::lookup(section, option.name).is_some_and(|known| known.may_repeat()) {
            field.texts()?.iter().map(|text| text.value.to_owned()).collect()
        } else {
            vec![option.value]
        };
        Ok(Vec::from_iter(values.into_iter().map(|value| SlurmOption { key: option.name.to_owned(), value })))
    }))?;
    Ok(kept.into_iter().flatten().collect())
}

fn written(field: &Field, section: Section) -> Result<Written, Fault> {
    let key = &field.key;
    let line_start = LINE_STARTS.into_iter().find(|word| word.eq_ignore_ascii_case(key.value));
    let name = line_start.or_else(|| Some(options::lookup(section, key.value)?.name));
    let name = name.ok_or_else(|| unknown(key, section))?;
    let option =
        Written { name, value: field.slurm_value()?, key_span: key.span.clone(), value_span: field.span() };
    match name {
        "NodeName" => return Err(option.set_by("`names` in [[nodes]]")),
        "PartitionName" => return Err(option.set_by("[slurm.partitions.NAME]")),
        "Include" => {
            let message = "`Include` cannot be an option: the included file could contradict this one";
            return Err(Fault::new(&key.span, message, "copy that file's options here"));
        }
        _ => {}
    }
    if let Some(found) = ["\"", "\\", "`", "$("].into_iter().find(|bad| option.value.contains(bad)) {
        let help = "remove it; values get quotes where Slurm needs them, and commands belong in a script";
        return Err(Fault::new(
            &option.value_span,
            format!("the value of `{name}` may not hold {found}"),
            help,
        ));
    }
    match option.text().pasted() {
        Some(fault) if !PROSE.contains(&name) => Err(fault),
        _ => Ok(option),
    }
}

fn unknown(key: &Text, section: Section) -> Fault {
    let homes = [
        (Section::Global, "[slurm.options]"),
        (Section::Partition, "the `options` of a partition"),
        (Section::Node, "the `options` of [[nodes]]"),
        (Section::Cgroup, "[slurm.cgroup]"),
        (Section::Gres, "the `gres` of [[nodes]]"),
    ];
    let other_scope = homes.into_iter().find_map(|(scope, home)| {
        Some(format!("`{}` belongs in {home}", options::lookup(scope, key.value)?.name))
    });
    let manual = match section {
        Section::Cgroup => "cgroup",
        Section::Gres => "gres",
        _ => "slurm",
    };
    let help = key_check::home(key.value)
        .or(other_scope)
        .or_else(|| nearest(key.value, options::names(section)).map(did_you_mean))
        .unwrap_or_else(|| format!("see `man {manual}.conf` for the options"));
    key.malformed(format!("unknown Slurm option {}", key.quoted()), help)
}
