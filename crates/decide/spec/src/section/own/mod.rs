//! `[files]`, `[services]` and `[slurm.scripts]`. They are read last, since templates use the rest of the cluster.

mod clashes;
mod files;
mod scripts;
mod units;

use std::{
    cell::{OnceCell, RefCell},
    collections::HashSet,
};

pub use self::files::{entries_of_path, node_path, set_writers};
use crate::{
    Cluster, Own,
    fault::{Fault, Faults, gather},
    field::Table,
    groups::Groups,
    local::Locals,
    own::{template::Values, tree::MAX_MEMBERS},
    ranges::Budget,
};

struct Reader<'a> {
    cluster: &'a Cluster,
    locals: &'a Locals<'a>,
    values: OnceCell<Values>,
    budget: RefCell<Budget>,
    /// How many more files and folders there may be.
    room: usize,
}

impl Reader<'_> {
    fn nodes(&self, table: &Table) -> Result<Option<HashSet<usize>>, Fault> {
        table.optional("nodes", |field| {
            let named =
                self.cluster.groups.resolve(&field.texts()?, &field.span(), &mut self.budget.borrow_mut())?;
            Ok(named.into_iter().collect())
        })
    }
}

pub fn read(root: &Table, locals: &Locals, cluster: &Cluster) -> Result<Own, Faults> {
    let budget = RefCell::new(Groups::budget());
    let mut reader = Reader { cluster, locals, values: OnceCell::new(), budget, room: MAX_MEMBERS };
    let mut faults = Faults::default();
    let files = faults.keep(gather(root.fields_of("files")?.iter().map(|path| reader.files(path))));
    let scripts = root.optional("slurm", |slurm| slurm.table()?.fields_of("scripts"))?.unwrap_or_default();
    let scripts = faults.keep(gather(scripts.iter().map(|script| reader.script(script))));
    let services = faults.keep(units::services(root, &reader));
    let ((files, scripts), services) = files.zip(scripts).zip(services).ok_or(faults)?;
    let files: Vec<_> = files.into_iter().flatten().chain(scripts).collect();
    clashes::refuse(&files, cluster)?;
    Ok(Own { files, services, source: None })
}
