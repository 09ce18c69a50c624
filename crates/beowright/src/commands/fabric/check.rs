//! `check` and `diff`.

use std::{path::Path, time::Duration};

use fabric::{Depth, Evidence, Topology, diff::Change, formats::adopt_guids};
use serde_json::json;

use super::{Context, Done, context::completeness};
use crate::{
    findings,
    output::{self, Ending, GREEN, PLAIN, RED, YELLOW, paint},
};

pub fn check(context: &Context, watch: Duration, against: Option<&Path>) -> Done {
    if let Some(cluster) = &context.cluster {
        checks::check_silences(cluster, &[]).map_err(connection::Error::Usage)?;
    }
    let mut baseline = against.map(|path| context.read(path)).transpose()?;
    let mut evidence = match &context.source.from {
        Some(path) => Evidence::from(context.read(path)?),
        None => context.step("check", &mut context.session()?, |session| Evidence::gather(session, watch))?,
    };
    context.names.apply(&mut evidence.topology);
    if let Some(baseline) = &mut baseline {
        agree_on_guids(&mut baseline.topology, &mut evidence.topology);
    }
    evidence.baseline = baseline;
    Ok(findings::conclude(&checks::fabric::check(&evidence, context.cluster.as_ref()), context.global.json))
}

/// Either may come from a list of ports, which lacks the GUIDs of adapters.
fn agree_on_guids(before: &mut Topology, after: &mut Topology) {
    adopt_guids(before, after);
    adopt_guids(after, before);
}

pub fn diff(context: &Context, before: &Path, after: Option<&Path>) -> Done {
    let mut before = context.read(before)?.topology;
    let mut after =
        after.map_or_else(|| context.topology(Depth::Ports), |path| Ok(context.read(path)?.topology))?;
    agree_on_guids(&mut before, &mut after);
    let differences = fabric::diff::diff(&before, &after);
    if context.global.json {
        output::print_json(&json!({ "differences": differences }));
    } else if differences.is_empty() {
        output::print(&(paint(GREEN, "No differences.") + "\n"));
    } else {
        for difference in &differences {
            let style = match difference.change {
                Change::Lost | Change::Degraded => RED,
                Change::Moved | Change::Replaced => YELLOW,
                Change::Added | Change::Improved => GREEN,
            };
            let (change, rest) = (
                format!("{:<8}", difference.change.name()),
                format!("{:<6}  {}", difference.what, difference.message),
            );
            output::print(&format!("{}  {}\n", paint(style, &change), paint(PLAIN, &rest)));
        }
    }
    if !before.gaps.is_empty() {
        output::warn("the earlier picture was incomplete, so what seems added may have been there");
    }
    Ok(Ending::fine_if(completeness(&after) == Ending::Fine && differences.is_empty()))
}
