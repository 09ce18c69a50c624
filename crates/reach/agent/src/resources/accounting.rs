//! Rows of Slurm's accounting database, through `sacctmgr`. Finished jobs stay whatever is removed here.

mod budget;

use std::{
    cell::OnceCell,
    collections::{BTreeMap, HashMap},
    thread,
    time::{Duration, Instant},
};

use protocol::{Action, Effect, Figures, HandSet, Row, wire::Exec};
use serde::{Deserialize, Serialize};
use slurm::accounting::{self, Association};

use super::{
    Context, Kind, Sides, Step, Turn,
    words::{changed_lines, presence},
};
use crate::{
    error::{Error, Result},
    process::{execute, run},
};

/// A slurmctld that has just started enters its cluster within this time.
const REGISTRATION_LIMIT: Duration = Duration::from_secs(30);
const RECORD_LIMIT: Duration = Duration::from_secs(30);

/// Limits that were set by hand, as words for `sacctmgr`. The key is empty, or the partition of a user's association.
type ByHand = BTreeMap<String, Vec<String>>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AccountingEdit {
    row: Row,
    figures: Sides<Option<Figures>>,
    /// What goes with a row that is deleted, and what comes back with one that an undo adds.
    #[serde(default, skip_serializing_if = "ByHand::is_empty")]
    lost: ByHand,
    #[serde(default, skip_serializing_if = "ByHand::is_empty")]
    restored: ByHand,
    /// The user's default account, where this edit makes another the default or takes that role away.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    other_default: Option<String>,
}

impl AccountingEdit {
    fn new(row: &Row, figures: Sides<Option<Figures>>) -> Self {
        Self { row: row.clone(), figures, lost: ByHand::new(), restored: ByHand::new(), other_default: None }
    }
}

fn is_default(side: &Option<Figures>) -> bool {
    side.as_ref().is_some_and(|figures| figures.get(Row::IS_DEFAULT) == Some(&1))
}

impl Kind for AccountingEdit {
    type Wanted<'a> = (&'a Row, &'a Figures);

    fn towards((row, figures): Self::Wanted<'_>, node: &Context) -> Result<Option<Self>> {
        Ok(node.database.edit(row, Some(figures), None))
    }

    fn back(&self, _: &Step, node: &mut Context) -> Result<Option<Self>> {
        // The user has left the file, and still has the account through its group.
        if let (Row::Association { user, account, .. }, None) = (&self.row, &self.figures.before)
            && crate::people::associations::Record::load()?.gives(account, user)
        {
            return Ok(None);
        }
        let edit = node.database.edit(&self.row, self.figures.before.as_ref(), self.other_default.as_deref());
        let is_added = edit.as_ref().is_some_and(|edit| edit.figures.before.is_none());
        Ok(edit.map(|edit| if is_added { Self { restored: self.lost.clone(), ..edit } } else { edit }))
    }

    fn describe(&self) -> (Action, String) {
        let lines = |figures: &Option<Figures>, by_hand: &ByHand| -> Vec<_> {
            let figures = figures.iter().flatten().map(|(name, figure)| format!("{name} = {figure}"));
            let by_hand = by_hand.iter().map(|(partition, words)| {
                let place = if partition.is_empty() { String::new() } else { format!(" for {partition}") };
                format!("set by hand{place}: {}", words.join(" "))
            });
            figures.chain(by_hand).collect()
        };
        let Sides { before, after } = &self.figures;
        let diff = changed_lines(&lines(before, &self.lost), &lines(after, &self.restored));
        (presence(before.is_some(), after.is_some()), diff)
    }

    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn make(&self, node: &mut Context) -> Result<()> {
        let outcome = node.database.set(self).and_then(|()| restore(&self.row, &self.restored));
        // A first apply may add a thousand associations.
        if outcome.is_ok() && matches!(self.row, Row::Association { .. }) && self.restored.is_empty() {
            node.database.follow(self);
        } else {
            node.database = Database::default();
        }
        outcome
    }

    fn imagine(&self, node: &mut Context) -> Result<()> {
        node.database.follow(self);
        Ok(())
    }

    fn presumed((row, figures): Self::Wanted<'_>, _: &Context) -> Result<Option<Self>> {
        Ok(Some(Self::new(row, Sides { before: None, after: Some(figures.clone()) })))
    }

    fn turn(&self) -> Turn {
        match self.row {
            Row::Association { .. } | Row::Limits(_) | Row::Charging { .. } => Turn::DependentRows,
            Row::Account { .. } | Row::Qos(_) | Row::Budget { .. } => Turn::Rows,
        }
    }
}

/// Each table is read once. While slurmdbd does not answer, all count as empty.
#[derive(Default)]
pub struct Database {
    /// The QOS are the same for all clusters, so their rows name none.
    qos: OnceCell<accounting::Database>,
    associations: OnceCell<accounting::Database>,
    /// Default accounts by user.
    defaults: OnceCell<HashMap<String, String>>,
}

pub fn sacctmgr(words: &[&str]) -> Result<String> {
    let argv = [&["sacctmgr", "--immediate", "--noheader", "--parsable2"], words].concat();
    let output = execute(&Exec::new(&argv, 60), None)?;
    let said = |text: &str| output.stdout.contains(text) || output.stderr.contains(text);
    if said("Job(s) active") {
        return Err(Error::InUse(format!(
            "`sacctmgr {}` waits for the next apply, since it has jobs",
            words.join(" ")
        )));
    }
    if output.succeeded() || said("Nothing modified") {
        return Ok(output.stdout);
    }
    Err(Error::Command { command: format!("sacctmgr {}", words.join(" ")), complaint: output.complaint() })
}

fn printed(argv: Vec<String>) -> String {
    let output = execute(&Exec::new(argv, 60), None).ok().filter(|output| output.succeeded());
    output.map(|output| output.stdout).unwrap_or_default()
}

impl Database {
    fn associations(&self, cluster: &str) -> &accounting::Database {
        self.associations.get_or_init(|| {
            let [own, allowed_qos, _] = accounting::Database::commands(cluster);
            accounting::Database::parse(&[printed(own), printed(allowed_qos), String::new()])
                .unwrap_or_default()
        })
    }

    fn qos(&self) -> &accounting::Database {
        self.qos.get_or_init(|| {
            let [.., qos] = accounting::Database::commands("");
            accounting::Database::parse(&[String::new(), String::new(), printed(qos)]).unwrap_or_default()
        })
    }

    fn default_account(&self, cluster: &str, user: &str) -> Option<&String> {
        let read = || {
            let words =
                ["list", "user", "withassoc", &format!("cluster={cluster}"), "format=User,DefaultAccount"];
            let text = sacctmgr(&words).unwrap_or_default();
            let pairs = text.lines().filter_map(|line| line.split_once('|'));
            pairs.map(|(user, account)| (user.to_owned(), account.to_owned())).collect()
        };
        self.defaults.get_or_init(read).get(user)
    }

    fn tables_of(&self, row: &Row) -> &accounting::Database {
        match row {
            Row::Account { cluster, .. }
            | Row::Association { cluster, .. }
            | Row::Charging { cluster, .. } => self.associations(cluster),
            Row::Qos(_) | Row::Limits(_) | Row::Budget { .. } => self.qos(),
        }
    }

    /// `successor` becomes the user's default account if this one stops being that.
    fn edit(&self, row: &Row, wanted: Option<&Figures>, successor: Option<&str>) -> Option<AccountingEdit> {
        let (mut found, mut other_default) = (row.found_in(self.tables_of(row)), None);
        // An association that is wanted without figures may be the default or not.
        if let Row::Association { cluster, user, account } = row
            && wanted.is_none_or(|figures| !figures.is_empty())
        {
            let default = self.default_account(cluster, user);
            found = found.map(|_| [(Row::IS_DEFAULT.to_owned(), (default == Some(account)).into())].into());
            let others =
                self.associations(cluster).of_user(user).iter().filter(|row| row.account != *account);
            let wish = default.filter(|default| *default != account).map(String::as_str).or(successor);
            other_default =
                others.min_by_key(|row| Some(&*row.account) != wish).map(|row| row.account.clone());
        }
        let lost = if wanted.is_none() { self.set_by_hand(row) } else { ByHand::new() };
        let edit = AccountingEdit::new(row, Sides::if_different(found, wanted.cloned())?);
        Some(AccountingEdit { lost, other_default, ..edit })
    }

    fn set_by_hand(&self, row: &Row) -> ByHand {
        let tables = self.tables_of(row);
        let of_associations = |user: &str, account: &str| -> ByHand {
            let rows = tables.of_user(user).iter().filter(|row| row.account == account);
            rows.map(|row| (row.partition.clone(), HandSet::of_association(row).words())).collect()
        };
        let of_qos = |name: &str| -> ByHand {
            tables
                .qos
                .get(name)
                .map(|qos| (String::new(), HandSet::of_qos(name, qos).words()))
                .into_iter()
                .collect()
        };
        let mut all = match row {
            Row::Account { name, .. } => of_associations("", name),
            Row::Association { user, account, .. } => of_associations(user, account),
            Row::Qos(name) => of_qos(name),
            Row::Budget { account } => of_qos(&Row::budget_qos(account)),
            Row::Limits(_) | Row::Charging { .. } => ByHand::new(),
        };
        all.retain(|partition, words| !partition.is_empty() || !words.is_empty());
        all
    }

    /// Notes a change to an association in the tables that were read.
    fn follow(&mut self, edit: &AccountingEdit) {
        let Row::Association { cluster, user, account } = &edit.row else { return };
        let Sides { before, after } = &edit.figures;
        let default = match self.default_account(cluster, user) {
            _ if is_default(after) => Some(account),
            _ if is_default(before) => edit.other_default.as_ref(),
            default => default.or(after.as_ref().map(|_| account)),
        };
        let default = default.cloned();
        let (Some(tables), Some(defaults)) = (self.associations.get_mut(), self.defaults.get_mut()) else {
            return;
        };
        match default {
            Some(default) => defaults.insert(user.clone(), default),
            None => defaults.remove(user),
        };
        if after.is_none() {
            tables.remove(user, account);
        } else if before.is_none() {
            let (user, account) = (user.clone(), account.clone());
            tables.insert(Association { user, account, shares: Some(1), ..Association::default() });
        }
    }

    fn set(&self, edit: &AccountingEdit) -> Result<()> {
        let figures = &edit.figures;
        match &edit.row {
            Row::Account { cluster, name } => self.set_account(cluster, name, figures),
            Row::Association { cluster, user, account } => set_association(cluster, user, account, edit),
            // Without that flag, a job above a limit would wait for ever.
            Row::Qos(name) if figures.after.is_some() => {
                sacctmgr(&["add", "qos", name, "Flags=DenyOnLimit"]).map(drop)
            }
            Row::Qos(name) => sacctmgr(&["delete", "qos", "where", &format!("name={name}")]).map(drop),
            Row::Limits(name) => set_limits(name, figures),
            Row::Budget { account } => budget::set(account, figures),
            Row::Charging { cluster, account } => {
                budget::set_charging(self.associations(cluster), cluster, account, figures.after.as_ref())
            }
        }
    }

    fn set_account(&self, cluster: &str, name: &str, figures: &Sides<Option<Figures>>) -> Result<()> {
        let (named, in_cluster) = (format!("name={name}"), format!("cluster={cluster}"));
        let Some(wanted) = &figures.after else {
            let all = self.associations(cluster).associations();
            if all.iter().any(|row| row.account == name && !row.user.is_empty()) {
                return Err(Error::InUse(format!(
                    "the Slurm account {name} stays, since it still has users"
                )));
            }
            return sacctmgr(&["delete", "account", "where", &named, &in_cluster]).map(drop);
        };
        let shares = wanted
            .get(Row::SHARES)
            .map_or("fairshare=parent".to_owned(), |shares| format!("fairshare={shares}"));
        if figures.before.is_some() {
            return sacctmgr(&["modify", "account", "where", &named, &in_cluster, "set", &shares]).map(drop);
        }
        // From 24.11 on, slurmctld refuses a cluster that was entered for it, since that has another id.
        let began = Instant::now();
        while sacctmgr(&["list", "cluster", cluster]).unwrap_or_default().is_empty()
            && began.elapsed() < REGISTRATION_LIMIT
        {
            thread::sleep(Duration::from_millis(250));
        }
        sacctmgr(&["add", "account", &named, &in_cluster, &shares]).map(drop)
    }
}

fn set_association(cluster: &str, user: &str, account: &str, edit: &AccountingEdit) -> Result<()> {
    let (named, in_cluster) = (format!("name={user}"), format!("cluster={cluster}"));
    let (in_account, Sides { before, after }) = (format!("account={account}"), &edit.figures);
    let make_default = |account: &str| {
        sacctmgr(&[
            "modify",
            "user",
            "where",
            &named,
            &in_cluster,
            "set",
            &format!("defaultaccount={account}"),
        ])
        .map(drop)
    };
    if before.is_none() {
        sacctmgr(&["add", "user", &named, &in_cluster, &in_account])?;
    }
    // A user's only association is the default by itself, and the default cannot go while there is another.
    match &edit.other_default {
        Some(_) if is_default(after) => make_default(account)?,
        Some(other) if is_default(before) => make_default(other)?,
        _ => {}
    }
    if after.is_none() {
        delete_association(user, account, &["delete", "user", "where", &named, &in_cluster, &in_account])?;
    }
    Ok(())
}

fn restore(row: &Row, by_hand: &ByHand) -> Result<()> {
    let (table, scope) = match row {
        Row::Account { cluster, name } => {
            ("account", vec![format!("name={name}"), format!("cluster={cluster}")])
        }
        Row::Association { cluster, user, account } => {
            ("user", vec![format!("name={user}"), format!("cluster={cluster}"), format!("account={account}")])
        }
        Row::Qos(name) => ("qos", vec![format!("name={name}")]),
        Row::Budget { account } => ("qos", vec![format!("name={}", Row::budget_qos(account))]),
        Row::Limits(_) | Row::Charging { .. } => return Ok(()),
    };
    for (partition, limits) in by_hand {
        let in_partition = format!("partition={partition}");
        let (start, joint): (&[&str], &str) = if partition.is_empty() {
            (&["modify", table, "where"], "set")
        } else {
            (&["add", table], &in_partition)
        };
        let words = start.iter().copied().chain(scope.iter().map(String::as_str)).chain([joint]);
        sacctmgr(&words.chain(limits.iter().map(String::as_str)).collect::<Vec<_>>())?;
    }
    Ok(())
}

/// The database learns of a job's end some seconds after the queue, and until then holds on to the association.
fn delete_association(user: &str, account: &str, words: &[&str]) -> Result<()> {
    let (of_user, of_account) = (format!("--user={user}"), format!("--account={account}"));
    let argv = ["squeue", "--all", "--noheader", "--states=PENDING,RUNNING,SUSPENDED", &of_user, &of_account];
    let has_no_jobs = || run(&argv).is_ok_and(|queue| queue.is_empty());
    let began = Instant::now();
    loop {
        match sacctmgr(words) {
            Err(Error::InUse(_)) if has_no_jobs() => {}
            outcome => return outcome.map(drop),
        }
        if began.elapsed() > RECORD_LIMIT {
            return Err(Error::InUse(format!(
                "{user} stays in the Slurm account {account}, since the database has jobs as running that \
                 the queue does not know; run `sacctmgr show runawayjobs`, and apply again"
            )));
        }
        thread::sleep(Duration::from_millis(500));
    }
}

fn set_limits(qos: &str, figures: &Sides<Option<Figures>>) -> Result<()> {
    let wanted = |name: &str| {
        figures.after.as_ref().and_then(|after| after.get(name)).map_or("-1".to_owned(), u64::to_string)
    };
    let names: std::collections::BTreeSet<_> =
        figures.before.iter().chain(&figures.after).flat_map(Figures::keys).collect();
    let resources =
        names.into_iter().filter(|name| ![Row::RUNNING_JOBS, Row::SUBMITTED_JOBS].contains(&name.as_str()));
    let resources: Vec<_> = resources.map(|name| format!("{name}={}", wanted(name))).collect();
    let mut words = vec![
        format!("name={qos}"),
        "set".to_owned(),
        format!("MaxJobsPerUser={}", wanted(Row::RUNNING_JOBS)),
        format!("MaxSubmitJobsPerUser={}", wanted(Row::SUBMITTED_JOBS)),
    ];
    words.extend((!resources.is_empty()).then(|| format!("MaxTRESPerUser={}", resources.join(","))));
    let argv: Vec<_> =
        ["modify", "qos", "where"].into_iter().chain(words.iter().map(String::as_str)).collect();
    sacctmgr(&argv).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(account: &str) -> Row {
        Row::Association { cluster: "c".into(), user: "bob".into(), account: account.into() }
    }

    /// bob is in `a`, `b` and `c`, and `b` is his default.
    fn database() -> Database {
        let mut tables = accounting::Database::default();
        for (account, shares) in [("a", 1), ("b", 7), ("c", 1)] {
            let (account, user) = (account.into(), "bob".into());
            tables.insert(Association { account, user, shares: Some(shares), ..Association::default() });
        }
        let defaults = HashMap::from([("bob".into(), "b".into())]);
        Database { associations: tables.into(), defaults: defaults.into(), qos: OnceCell::new() }
    }

    #[test]
    fn a_new_default_is_one_change_and_goes_back_to_the_old_one() {
        let (mut database, default) = (database(), Figures::from([(Row::IS_DEFAULT.into(), 1)]));
        let edit = database.edit(&row("c"), Some(&default), None).unwrap();
        database.follow(&edit);
        assert_eq!(database.edit(&row("b"), Some(&Figures::new()), None), None);
        let back =
            database.edit(&row("c"), edit.figures.before.as_ref(), edit.other_default.as_deref()).unwrap();
        assert_eq!(back.other_default.as_deref(), Some("b"));
    }

    #[test]
    fn a_removal_shows_what_was_set_by_hand_and_passes_the_default_on() {
        let mut database = database();
        let edit = database.edit(&row("b"), None, None).unwrap();
        assert_eq!(edit.describe().1, "-default = 1\n-set by hand: Fairshare=7\n");
        database.follow(&edit);
        assert_eq!(database.default_account("c", "bob").unwrap(), "a");
    }
}
