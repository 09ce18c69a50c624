//! The columns of sacct that matter here, and where a table has them.

use crate::Error;

/// All that `report`, `replay` and `tune` can use.
pub const SACCT_COLUMNS: &str = "JobID,User,Account,Partition,Submit,Eligible,Start,End,Elapsed,Timelimit,State,NCPUS,NodeList,ReqTRES,AllocTRES";

/// Without that variable, sacct cuts a list of waiting tasks at 64 bytes.
pub fn sacct_command() -> String {
    format!("SLURM_BITSTR_LEN=0 sacct -aXDP -S now-30days -o {SACCT_COLUMNS} > history.txt")
}

pub fn missing_column(column: &str, purpose: &str) -> Error {
    Error::new(format!("the history has no {column}, which is needed {purpose}"), sacct_command())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Column {
    JobId,
    JobIdRaw,
    Cluster,
    User,
    Uid,
    Account,
    Partition,
    Submit,
    Eligible,
    Start,
    End,
    Elapsed,
    ElapsedRaw,
    Suspended,
    Timelimit,
    TimelimitRaw,
    State,
    NodeList,
    AllocCpus,
    AllocNodes,
    AllocTres,
    AllocGres,
    ReqCpus,
    ReqNodes,
    ReqMem,
    ReqTres,
    ReqGres,
    /// A layout lists it as `FreeText`, and has its position too.
    JobName,
    /// A layout lists these two as `Unused`, and has their positions too.
    CpuTime,
    CpuTimeRaw,
    /// Any that is not used, and that users fill with what they like.
    FreeText,
    Unused,
}

pub const COLUMNS: usize = Column::Unused as usize + 1;

impl Column {
    /// Whether another column's value in its place makes the row unreadable.
    pub fn is_checked(self) -> bool {
        use Column::*;
        matches!(
            self,
            JobId | Submit | Eligible | Start | End | AllocCpus | AllocNodes | AllocTres | ReqCpus | ReqTres
        )
    }

    /// `None` for a name that sacct does not have.
    pub fn named(name: &[u8]) -> Option<Self> {
        let letters = name.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase);
        Some(match letters.collect::<Vec<_>>().as_slice() {
            b"jobid" => Self::JobId,
            b"jobidraw" => Self::JobIdRaw,
            b"cluster" => Self::Cluster,
            b"user" => Self::User,
            b"uid" => Self::Uid,
            b"account" => Self::Account,
            b"partition" => Self::Partition,
            b"submit" => Self::Submit,
            b"eligible" => Self::Eligible,
            b"start" => Self::Start,
            b"end" => Self::End,
            b"elapsed" => Self::Elapsed,
            b"elapsedraw" => Self::ElapsedRaw,
            b"suspended" => Self::Suspended,
            b"timelimit" => Self::Timelimit,
            b"timelimitraw" => Self::TimelimitRaw,
            b"state" => Self::State,
            b"nodelist" => Self::NodeList,
            b"alloccpus" | b"ncpus" => Self::AllocCpus,
            b"allocnodes" | b"nnodes" => Self::AllocNodes,
            b"alloctres" => Self::AllocTres,
            b"allocgres" => Self::AllocGres,
            b"reqcpus" => Self::ReqCpus,
            b"reqnodes" => Self::ReqNodes,
            b"reqmem" => Self::ReqMem,
            b"reqtres" => Self::ReqTres,
            b"reqgres" => Self::ReqGres,
            b"jobname" | b"submitline" | b"comment" | b"admincomment" | b"systemcomment" | b"constraints"
            | b"workdir" | b"extra" | b"wckey" | b"container" | b"stdout" | b"stderr" | b"stdin" => {
                Self::FreeText
            }
            b"exitcode" | b"qos" | b"group" | b"gid" | b"maxrss" | b"cputime" | b"totalcpu" => Self::Unused,
            _ => return None,
        })
    }
}

/// A table's columns in their order.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Layout {
    pub columns: Vec<Column>,
    /// The one column in which `|` is Slurm's own syntax.
    pub constraints: Option<usize>,
    positions: [Option<u16>; COLUMNS],
}

impl Layout {
    const MOST_COLUMNS: usize = 1000;

    /// `None` unless these look like sacct's.
    pub fn of_header<N: AsRef<[u8]>>(names: &[N]) -> Option<Self> {
        let known: Vec<_> =
            names.iter().take(Self::MOST_COLUMNS).map(|name| Column::named(name.as_ref())).collect();
        let columns: Vec<_> = known.iter().map(|column| column.unwrap_or(Column::Unused)).collect();
        let mut positions = [None; COLUMNS];
        for (position, &column) in columns.iter().enumerate().rev() {
            positions[column as usize] = Some(position as u16);
        }
        let position_of = |wanted: &[u8]| {
            names[..columns.len()]
                .iter()
                .position(|name| name.as_ref().trim_ascii().eq_ignore_ascii_case(wanted))
        };
        for (column, name) in
            [(Column::JobName, "JobName"), (Column::CpuTime, "CPUTime"), (Column::CpuTimeRaw, "CPUTimeRAW")]
        {
            positions[column as usize] = position_of(name.as_bytes()).map(|position| position as u16);
        }
        let constraints = position_of(b"Constraints");
        (known.iter().flatten().count() >= 2).then_some(Self { columns, constraints, positions })
    }

    #[inline]
    pub fn position(&self, column: Column) -> Option<usize> {
        self.positions[column as usize].map(usize::from)
    }

    pub fn id_position(&self) -> Option<usize> {
        self.position(Column::JobId).or(self.position(Column::JobIdRaw))
    }

    pub fn has_any(&self, columns: &[Column]) -> bool {
        columns.iter().any(|&column| self.position(column).is_some())
    }

    pub fn check(&self) -> Result<(), Error> {
        let needs: [(&str, &[Column]); 3] = [
            ("Submit", &[Column::Submit]),
            ("Start", &[Column::Start]),
            ("End", &[Column::End, Column::Elapsed, Column::ElapsedRaw]),
        ];
        let missing: Vec<_> =
            needs.iter().filter(|(_, any)| !self.has_any(any)).map(|(name, _)| *name).collect();
        match missing[..] {
            [] => Ok(()),
            [one] => Err(Error::new(format!("the column {one} is missing"), sacct_command())),
            _ => Err(Error::new(format!("the columns {} are missing", missing.join(", ")), sacct_command())),
        }
    }
}
