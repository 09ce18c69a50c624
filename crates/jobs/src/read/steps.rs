//! Tells steps from jobs where the id alone does not.

use super::{
    columns::Column,
    ids::{self, Id},
    row::Cells,
    worker::{Remark, Worker},
};
use crate::Job;

/// The cell that sacct leaves blank for a step, if the table has one.
#[inline]
pub fn sign<'a>(cells: &impl Cells<'a>) -> Option<&'a [u8]> {
    cells.get(Column::User).or(cells.get(Column::Partition))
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
