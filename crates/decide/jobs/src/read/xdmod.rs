//! The logs that XDMoD makes of sacct's output. They have no header, and their columns changed with XDMoD's
//! releases, so each row shows its own layout: a site's log may span an upgrade.

use super::{
    blocks::{Lines, first_line},
    columns::Layout,
    delimited::{self, Delimited},
    recover::cells,
    worker::Worker,
};

#[derive(Clone, Copy)]
enum Release {
    UpTo8,
    V9_0,
    V9_5,
    From10,
}

impl Release {
    const ALL: [Self; 4] = [Self::UpTo8, Self::V9_0, Self::V9_5, Self::From10];

    fn columns(self) -> String {
        let (qos, resources) = match self {
            Self::UpTo8 => ("", "ReqGRES,ReqTRES"),
            Self::V9_0 => ("", "ReqGRES,ReqTRES,AllocTRES"),
            Self::V9_5 => ("", "ReqTRES,AllocTRES"),
            Self::From10 => ("QOS,", "ReqTRES,AllocTRES"),
        };
        format!(
            "JobID,JobIDRaw,Cluster,Partition,{qos}Account,Group,GID,User,UID,Submit,Eligible,Start,End,Elapsed,\
             ExitCode,State,NNodes,NCPUS,ReqCPUS,ReqMem,{resources},Timelimit,NodeList,JobName"
        )
    }

    /// By what its cells hold. Their number tells nothing, since a job's name may have separators.
    #[inline]
    fn of_row<'a>(cell: impl Fn(usize) -> Option<&'a [u8]>) -> Self {
        let text = |at| cell(at).unwrap_or_default().trim_ascii();
        let is_tres = |at| text(at).contains(&b'=');
        // Here stands the State, or after a QOS the ExitCode.
        if !text(15).first().is_some_and(u8::is_ascii_alphabetic) {
            Self::From10
        } else if is_tres(20) {
            Self::V9_5
        } else if is_tres(22) || (text(22).is_empty() && cell(25).is_some()) {
            Self::V9_0
        } else {
            Self::UpTo8
        }
    }
}

pub struct XdmodLog {
    separator: u8,
    /// By `Release`.
    tables: Vec<Delimited>,
}

impl XdmodLog {
    /// `None` unless the line is one of its rows.
    pub fn beginning_with(line: &[u8], separator: u8) -> Option<Self> {
        use super::columns::Column::{Elapsed, JobId, JobIdRaw, Submit, Uid};
        let table = |release: Release| {
            let layout = Layout::of_header(&release.columns().split(',').collect::<Vec<_>>())?;
            Some(Delimited { layout, separator, long_separator: None })
        };
        let cells = Some(cells(line, separator, true)).filter(|cells| cells.len() >= 25)?;
        let log = Self { separator, tables: Release::ALL.into_iter().map(table).collect::<Option<_>>()? };
        let layout = &log.table_of(line).layout;
        let text = |column| layout.position(column).map_or(&[][..], |at| cells[at].trim_ascii());
        let begins_with_digit = |column| text(column).first().is_some_and(u8::is_ascii_digit);
        let is_row = [JobId, JobIdRaw, Uid, Submit, Elapsed].into_iter().all(begins_with_digit)
            && text(Submit).len() >= 10;
        is_row.then_some(log)
    }

    fn table_of(&self, line: &[u8]) -> &Delimited {
        let cells = cells(line, self.separator, true);
        &self.tables[Release::of_row(|at| cells.get(at).map(|cell| &**cell)) as usize]
    }
}

impl Lines for XdmodLog {
    fn record(&self, text: &[u8], worker: &mut Worker) -> usize {
        self.table_of(first_line(text).0).record(text, worker)
    }

    fn begins_record(&self, line: &[u8]) -> bool {
        self.table_of(line).begins_record(line)
    }

    fn block(&self, text: &[u8], worker: &mut Worker) {
        delimited::read_rows(self, text, self.separator, worker, |line, ends| {
            let release = Release::of_row(|at| line.get(*ends.get(at - 1)? + 1..*ends.get(at)?));
            &self.tables[release as usize].layout
        });
    }
}
