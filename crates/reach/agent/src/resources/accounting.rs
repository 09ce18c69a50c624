//! Rows of Slurm's accounting database, through `sacctmgr`. Finished jobs stay whatever is removed here.

use std::{
    cell::OnceCell,
    thread,
    time::{Duration, Instant},
};

use protocol::{Action, Effect, Figures, Row, wire::Exec};
use serde::{Deserialize, Serialize};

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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AccountingEdit {
    row: Row,
    figures: Sides<Option<Figures>>,
}

impl Kind for AccountingEdit {
    type Wanted<'a> = (&'a Row, &'a Figures);

    fn towards((row, figures): Self::Wanted<'_>, node: &Context) -> Result<Option<Self>> {
        Ok(node.database.edit(row, Some(figures)))
    }

    fn back(&self, _: &Step, node: &mut Context) -> Result<Option<Self>> {
        Ok(node.database.edit(&self.row, self.figures.before.as_ref()))
    }

    fn describe(&self) -> (Action, String) {
        let lines = |figures: &Option<Figures>| -> Vec<_> {
            figures.iter().flatten().map(|(name, figure)| format!("{name} = {figure}")).collect()
        };
        let Sides { before, after } = &self.figures;
        (presence(before.is_some(), after.is_some()), changed_lines(&lines(before), &lines(after)))
    }

    fn effects(&self) -> Vec<Effect> {
        Vec::new()
    }

    fn make(&self, node: &mut Context) -> Result<()> {
        node.database.set(&self.row, &self.figures)
    }

    fn presumed((row, figures): Self::Wanted<'_>, _: &Context) -> Result<Option<Self>> {
        Ok(Some(Self { row: row.clone(), figures: Sides { before: None, after: Some(figures.clone()) } }))
    }

    fn turn(&self) -> Turn {
        match self.row {
            Row::Association { .. } | Row::Limits(_) => Turn::DependentRows,
            Row::Account { .. } | Row::Qos(_) => Turn::Rows,
        }
    }
}

type Table = Vec<Vec<String>>;

/// Each table is read once. While slurmdbd does not answer, all count as empty.
#[derive(Default)]
pub struct Database {
    associations: OnceCell<Table>,
    users: OnceCell<Table>,
    qos: OnceCell<Table>,
}

fn sacctmgr(words: &[&str]) -> Result<String> {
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

fn list(words: &[&str]) -> Table {
    let text = sacctmgr(&[&["list"], words].concat()).unwrap_or_default();
    text.lines().map(|line| line.split('|').map(str::to_owned).collect()).collect()
}

/// `cpu=4,mem=2G`, with memory in MiB.
fn parse_resources(text: &str) -> impl Iterator<Item = (String, u64)> {
    text.split(',').filter_map(|pair| {
        let (name, amount) = pair.split_once('=')?;
        let figure = amount.trim_end_matches(['M', 'G', 'T', 'P']);
        let power = "MGTP".find(&amount[figure.len()..]).unwrap_or(0);
        Some((name.to_owned(), (figure.parse::<f64>().ok()? * 1024f64.powi(power as i32)).round() as u64))
    })
}

impl Database {
    /// Account, user, shares.
    fn associations(&self, cluster: &str) -> &Table {
        self.associations.get_or_init(|| {
            list(&["association", &format!("cluster={cluster}"), "format=Account,User,Share"])
        })
    }

    fn default_account(&self, cluster: &str, user: &str) -> Option<&String> {
        let users = self.users.get_or_init(|| {
            list(&["user", "withassoc", &format!("cluster={cluster}"), "format=User,DefaultAccount"])
        });
        users.iter().find(|row| row[0] == user)?.get(1)
    }

    fn qos(&self, name: &str) -> Option<&Vec<String>> {
        let all = self.qos.get_or_init(|| list(&["qos", "format=Name,MaxJobsPU,MaxSubmitPU,MaxTRESPU"]));
        all.iter().find(|row| row[0] == name && row.len() == 4)
    }

    fn observe(&self, row: &Row) -> Option<Figures> {
        let find = |cluster, account: &str, user: &str| {
            self.associations(cluster)
                .iter()
                .find(|row| row.len() == 3 && row[0] == account && row[1] == user)
        };
        let figure = |name: &str, text: &str| Some((name.to_owned(), text.parse().ok()?));
        match row {
            Row::Account { cluster, name } => {
                Some(figure(Row::SHARES, &find(cluster, name, "")?[2]).into_iter().collect())
            }
            Row::Association { cluster, user, account } => {
                find(cluster, account, user)?;
                let is_default = self.default_account(cluster, user) == Some(account);
                Some([(Row::IS_DEFAULT.to_owned(), is_default.into())].into())
            }
            Row::Qos(name) => self.qos(name).map(|_| Figures::new()),
            Row::Limits(name) => {
                let found = self.qos(name)?;
                let jobs = figure(Row::RUNNING_JOBS, &found[1])
                    .into_iter()
                    .chain(figure(Row::SUBMITTED_JOBS, &found[2]));
                Some(jobs.chain(parse_resources(&found[3])).collect::<Figures>())
                    .filter(|limits| !limits.is_empty())
            }
        }
    }

    fn edit(&self, row: &Row, wanted: Option<&Figures>) -> Option<AccountingEdit> {
        Sides::if_different(self.observe(row), wanted.cloned())
            .map(|figures| AccountingEdit { row: row.clone(), figures })
    }

    fn set(&mut self, row: &Row, figures: &Sides<Option<Figures>>) -> Result<()> {
        let outcome = match row {
            Row::Account { cluster, name } => self.set_account(cluster, name, figures),
            Row::Association { cluster, user, account } => {
                self.set_association(cluster, user, account, figures)
            }
            // Without that flag, a job above a limit would wait for ever.
            Row::Qos(name) if figures.after.is_some() => {
                sacctmgr(&["add", "qos", name, "Flags=DenyOnLimit"]).map(drop)
            }
            Row::Qos(name) => sacctmgr(&["delete", "qos", "where", &format!("name={name}")]).map(drop),
            Row::Limits(name) => set_limits(name, figures),
        };
        // A new association changes no other row, and a first apply may add a thousand.
        if !matches!(row, Row::Association { .. }) || figures.after.is_none() {
            *self = Self::default();
        }
        outcome
    }

    fn set_account(&self, cluster: &str, name: &str, figures: &Sides<Option<Figures>>) -> Result<()> {
        let (named, in_cluster) = (format!("name={name}"), format!("cluster={cluster}"));
        let Some(wanted) = &figures.after else {
            if self
                .associations(cluster)
                .iter()
                .any(|row| row.len() == 3 && row[0] == name && !row[1].is_empty())
            {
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
        while list(&["cluster", cluster]).is_empty() && began.elapsed() < REGISTRATION_LIMIT {
            thread::sleep(Duration::from_millis(250));
        }
        sacctmgr(&["add", "account", &named, &in_cluster, &shares]).map(drop)
    }

    fn set_association(
        &self,
        cluster: &str,
        user: &str,
        account: &str,
        figures: &Sides<Option<Figures>>,
    ) -> Result<()> {
        let (named, in_cluster) = (format!("name={user}"), format!("cluster={cluster}"));
        let in_account = format!("account={account}");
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
        let other = self
            .associations(cluster)
            .iter()
            .find(|row| row.len() == 3 && row[1] == user && row[0] != account);
        let is_default = |side: &Option<Figures>| {
            side.as_ref().is_some_and(|figures| figures.get(Row::IS_DEFAULT) == Some(&1))
        };
        if figures.before.is_none() {
            sacctmgr(&["add", "user", &named, &in_cluster, &in_account])?;
        }
        // A user's only association is the default by itself, and the default cannot go while there is another.
        match other {
            Some(_) if is_default(&figures.after) => make_default(account)?,
            Some(other) if is_default(&figures.before) => make_default(&other[0])?,
            _ => {}
        }
        if figures.after.is_none() {
            delete_association(
                user,
                account,
                &["delete", "user", "where", &named, &in_cluster, &in_account],
            )?;
        }
        Ok(())
    }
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

    #[test]
    fn memory_is_read_in_whatever_unit_slurm_chose() {
        let read = |text| parse_resources(text).map(|(_, figure)| figure).collect::<Vec<_>>();
        assert_eq!(
            read("cpu=4,gres/gpu=2,mem=1500M,mem=1.50G,mem=2T,odd,x=MG,"),
            [4, 2, 1500, 1536, 2 << 20]
        );
    }
}
