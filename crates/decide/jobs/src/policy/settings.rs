//! The scheduler's and the priority's settings in a `slurm.conf`.

use slurm::{Conf, Setting, Version};

use super::{Exclusive, FairShare, Scheduling};
use crate::{Error, calendar::DAY};

/// From this release on, the default plugins are `select/cons_tres` and `priority/multifactor`. Before it they
/// were `select/linear` and `priority/basic`.
pub const NEW_DEFAULTS: Version = Version::new(23, 11);
/// They change how long the scheduler takes, and not what it decides.
const HARMLESS_PARAMETERS: [&str; 9] = [
    "bf_continue",
    "bf_yield_interval",
    "bf_yield_sleep",
    "bf_max_time",
    "max_rpc_cnt",
    "max_sched_time",
    "sched_min_interval",
    "kill_invalid_depend",
    "nohold_on_prolog_fail",
];
const MODELLED_PARAMETERS: [&str; 7] = [
    "default_queue_depth",
    "batch_sched_delay",
    "sched_interval",
    "bf_interval",
    "bf_max_job_test",
    "bf_window",
    "bf_resolution",
];
const UNMODELLED_KEYS: [&str; 20] = [
    "PreemptType",
    "PriorityWeightAssoc",
    "PriorityWeightJobSize",
    "PriorityWeightPartition",
    "PriorityWeightQOS",
    "PriorityWeightTRES",
    "PriorityFlags",
    "TRESBillingWeights",
    "TopologyPlugin",
    "JobSubmitPlugins",
    "Licenses",
    "QOS",
    "AllowAccounts",
    "AllowGroups",
    "MaxMemPerCPU",
    "MaxMemPerNode",
    "MinNodes",
    "ExclusiveUser",
    "LLN",
    "OverSubscribe",
];

pub fn bad_value(setting: &Setting, wanted: &str) -> Error {
    Error::new(
        format!("{}: {}={:?} cannot be replayed", setting.place, setting.key, setting.value),
        format!("write {wanted}"),
    )
}

/// `None` also for no limit.
pub fn number(setting: Option<&Setting>) -> Result<Option<u32>, Error> {
    let is_limited = |setting: &&Setting| {
        !["UNLIMITED", "INFINITE"].iter().any(|word| setting.value.eq_ignore_ascii_case(word))
    };
    let read = |setting: &Setting| {
        let number = setting.number().ok_or_else(|| bad_value(setting, "a whole number without a unit"))?;
        Ok(number.try_into().unwrap_or(u32::MAX))
    };
    setting.filter(is_limited).map(read).transpose()
}

pub fn seconds(setting: Option<&Setting>) -> Result<Option<u32>, Error> {
    let Some(setting) = setting else { return Ok(None) };
    let minutes =
        slurm::parse_minutes(&setting.value).map_err(|_| bad_value(setting, "a time such as 3-00:00:00"))?;
    Ok(minutes.map(|minutes| minutes * 60))
}

fn parameters(conf: &Conf) -> impl Iterator<Item = (String, &str)> {
    let items =
        conf.get("SchedulerParameters").unwrap_or_default().split(',').filter(|item| !item.is_empty());
    items
        .map(|item| item.split_once('=').unwrap_or((item, "")))
        .map(|(key, value)| (key.trim().to_ascii_lowercase(), value))
}

pub fn scheduling(conf: &Conf) -> Result<Scheduling, Error> {
    let backfills = conf.get("SchedulerType").is_none_or(|plugin| plugin.ends_with("backfill"));
    let mut found = Scheduling { backfills, ..Scheduling::default() };
    let Some(setting) = conf.setting("SchedulerParameters") else { return Ok(found) };
    for (key, value) in parameters(conf).filter(|(key, _)| MODELLED_PARAMETERS.contains(&key.as_str())) {
        let value: i32 =
            value.trim().parse().map_err(|_| bad_value(setting, &format!("a whole number after {key}=")))?;
        // Slurm keeps its default in place of a value out of range.
        match (key.as_str(), i64::from(value)) {
            ("default_queue_depth", depth @ 1..) => found.queue_depth = depth as usize,
            ("batch_sched_delay", seconds @ 0..) => found.batch_delay = seconds,
            ("sched_interval", seconds @ 0..) => found.full_interval = seconds.max(1),
            ("bf_interval", -1) => found.backfills = false,
            ("bf_interval", seconds @ 1..=10_800) => found.backfill_interval = seconds,
            ("bf_max_job_test", depth @ 1..=1_000_000) => found.backfill_depth = depth as usize,
            ("bf_window", minutes @ 1..=43_200) => found.backfill_window = minutes * 60,
            ("bf_resolution", seconds @ 1..=3600) => found.backfill_resolution = seconds,
            _ => {}
        }
    }
    Ok(found)
}

/// Age alone keeps the order of arrival.
pub fn fair_share(conf: &Conf, release: Version) -> Result<Option<FairShare>, Error> {
    let weight = |key| Ok::<_, Error>(f64::from(number(conf.setting(key))?.unwrap_or(0)));
    let time = |key, default| Ok::<_, Error>(seconds(conf.setting(key))?.map_or(default, i64::from));
    let found = FairShare {
        weight: weight("PriorityWeightFairshare")?,
        age_weight: weight("PriorityWeightAge")?,
        max_age: time("PriorityMaxAge", 7 * DAY)?.max(1),
        half_life: Some(time("PriorityDecayHalfLife", 7 * DAY)?).filter(|&seconds| seconds > 0),
        period: time("PriorityCalcPeriod", 300)?.max(60),
        shares: Vec::new(),
    };
    let is_basic =
        conf.get("PriorityType").map_or(release < NEW_DEFAULTS, |plugin| plugin.ends_with("basic"));
    Ok((found.weight > 0.0 && !is_basic).then_some(found))
}

pub fn unmodelled(conf: &Conf) -> Vec<String> {
    let has_effect = |setting: &&Setting| {
        let value = setting.value.to_ascii_lowercase();
        !["", "0", "no", "all", "unlimited", "exclusive"].contains(&value.as_str())
            && !value.ends_with("none")
    };
    let is_set = |key: &&str| conf.written().filter(has_effect).any(|setting| setting.is(key));
    let is_known = |key: &str| MODELLED_PARAMETERS.contains(&key) || HARMLESS_PARAMETERS.contains(&key);
    let others = parameters(conf).map(|(key, _)| key).filter(|key| !is_known(key));
    let is_used =
        |wanted| conf.partitions().iter().any(|partition| Exclusive::of(partition) == Ok(Some(wanted)));
    let exclusive = [(Exclusive::User, "Exclusive=USER"), (Exclusive::Topo, "Exclusive=TOPO")];
    let exclusive = exclusive.into_iter().filter_map(|(value, words)| is_used(value).then_some(words));
    UNMODELLED_KEYS.into_iter().filter(is_set).chain(exclusive).map(str::to_owned).chain(others).collect()
}
