//! Tells steps from jobs where the id alone does not.

use super::{
    columns::Column,
    ids::{self, Id},
    row::{Cells, Fault},
    values::{count, digits, leading_digits},
    worker::{Remark, Worker},
};
use crate::{Job, JobId};

/// The cell that sacct leaves blank for a step, if the table has one.
#[inline]
pub fn sign<'a>(cells: &impl Cells<'a>) -> Option<&'a [u8]> {
    cells.get(Column::User).or(cells.get(Column::Partition))
}

/// A data frame may write job 301 as `301.0`, and a spreadsheet job 1000 as `1.000`. Unlike a step, it has a
/// user and follows no job of the number before the dot. `None` for a step.
#[inline]
pub fn job_with_decimal<'a>(cells: &impl Cells<'a>, worker: &Worker) -> Result<Option<JobId>, Fault> {
    let sign = sign(cells);
    if sign.is_some_and(<[u8]>::is_empty) {
        return Ok(None);
    }
    let text = cells.get(Column::JobId).unwrap_or(cells.text(Column::JobIdRaw));
    let Some((number, [b'.' | b',', decimals @ ..])) = leading_digits(text) else { return Ok(None) };
    let follows_its_job = worker.last_job().is_some_and(|last| last.id == JobId::plain(number as u32));
    if follows_its_job || digits(decimals).is_none() {
        return Ok(None);
    }
    let is_thousands = number < 1000 && decimals.len() == 3;
    // With nothing to show a step, it may be one that sorting took from its job.
    if sign.is_none() && !is_thousands {
        return Ok(None);
    }
    let id = count(text).filter(|_| is_thousands || decimals.len() < 3).ok_or(Fault::Value("JobID"))?;
    Ok(Some(JobId::plain(id)))
}

/// For a row whose id was cut short, in a table without users and partitions. Step `7_10.batch` and task
/// `7_1000` both end up as `7_10+`.
#[cold]
pub fn is_cut_step<'a>(cells: &impl Cells<'a>, number: u32, worker: &mut Worker) -> bool {
    if let Some(raw) =
        cells.get(Column::JobIdRaw).and_then(ids::parse).filter(|raw| !matches!(raw, Id::Cut(_)))
    {
        return raw == Id::Step;
    }
    let is_its_job = |last: &&Job| last.id.number() == number && last.start.is_some();
    let Some(&last) = worker.last_job().filter(is_its_job) else { return false };
    if let Some(limit) = cells.get(Column::Timelimit).or(cells.get(Column::TimelimitRaw)) {
        return limit.is_empty();
    }
    // A step is submitted as it starts, and an array's tasks are all submitted at once.
    let submit = cells.text(Column::Submit);
    if submit != cells.text(Column::Start) {
        return false;
    }
    if matches!(cells.text(Column::FreeText), b"batch" | b"extern") {
        return true;
    }
    let submitted = worker.clock.read(submit).ok().flatten().map(|stamp| stamp.earlier);
    let is_step = cells.text(Column::JobId).contains(&b'_') && submitted > Some(last.submit.get());
    if !is_step {
        worker.remark(Remark::PerhapsStep);
    }
    is_step
}
