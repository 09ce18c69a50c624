//! The controller's service. It makes a copy after each save of slurmctld, and sends it to the nodes that hold them.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, File, TryLockError},
    net::Ipv4Addr,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant, SystemTime},
};

use nodeset::NodeName;
use protocol::{
    Problem, STATE_DIR,
    backup::{Listed, NAME, RefreshCopies, SenderSettings, Shelf},
    expected::HealthSettings,
    stored::Copied,
    wire::{Exec, FRAME_PREFIX},
};

use super::{
    archive,
    capture::{Controller, Order},
    holder::{Receipt, too_large},
    now,
    retention::{self, Limits},
    settings, shelf,
    slurm_state::{SAVE_LAG, StateFolder},
};
use crate::{
    error::{At, Error, Result},
    files, process,
};

/// For `check`: why the last copy did not reach a node.
const UNDELIVERED: &str = "/run/beowright-backup.json";
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Also while nothing changes.
const COPY_EVERY: Duration = Duration::from_secs(600);
const RETRY_AFTER: Duration = Duration::from_secs(60);
/// The pause after a supplement is this many times what it took, which bounds the load on a busy controller.
const REST: u32 = 5;
/// The service waits this long at its start, since `apply` makes the first copy itself.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LOCK_WAIT: Duration = Duration::from_secs(300);

type Failures = Vec<(NodeName, Problem)>;

/// For `apply` and `undo`, so that no copy lacks a run that has ended.
pub fn refresh(call: &RefreshCopies) -> Result<Vec<(NodeName, std::result::Result<(), Problem>)>> {
    if !Path::new(SenderSettings::PATH).exists() {
        return Ok(Vec::new());
    }
    let own: SenderSettings = settings(SenderSettings::PATH)?;
    let all = own.holders.iter().map(|(node, _)| node.clone());
    let mut holders: Vec<_> = all.clone().filter(|node| !call.absent.contains(node)).collect();
    // An empty answer says that no copies are wanted.
    if holders.is_empty() {
        holders = all.collect();
    }
    let failures = round(&own, &Controller::find(&own.controller)?, &holders, Caller::Admin)?.failures;
    let mut failures: HashMap<_, _> = failures.into_iter().collect();
    Ok(holders.into_iter().map(|node| (node.clone(), failures.remove(&node).map_or(Ok(()), Err))).collect())
}

#[derive(Clone, Copy, PartialEq)]
enum Caller {
    /// Someone waits, so a whole copy is made only where a supplement cannot be.
    Admin,
    Service,
}

struct Round {
    failures: Failures,
    /// Of a supplement, without the wait for nodes that do not answer.
    cost: Duration,
}

/// The larger a whole copy is, the longer it serves: a minute for each MiB, from an hour to a day.
fn is_due(whole: &Listed) -> bool {
    now() / 1000 - whole.written > 60 * (whole.bytes >> 20).clamp(60, 24 * 60).cast_signed()
}

fn round(
    own: &SenderSettings,
    controller: &Controller,
    holders: &[NodeName],
    caller: Caller,
) -> Result<Round> {
    let folder = shelf::open(Shelf::Own)?;
    let _lock = lock(&folder)?;
    let began = Instant::now();
    let listed = shelf::list(Shelf::Own)?;
    let manifests = || listed.iter().filter_map(|copy| Some((copy, copy.manifest.as_ref().ok()?)));
    let last = manifests().find(|(_, manifest)| manifest.base.is_none());
    let serves = |whole: &Listed| {
        (caller == Caller::Admin || !is_due(whole)) && archive::glance(whole.file.path().as_ref()).is_ok()
    };
    let order = Order::Automatic {
        last: last.map(|(_, manifest)| manifest),
        after: manifests().next().map_or(0, |(_, manifest)| manifest.taken),
        may_supplement: last.is_some_and(|(whole, _)| serves(whole)),
    };
    let name = controller.capture(&folder, &order)?;
    let base = archive::manifest(&folder.join(&name)).map_err(Error::Refused)?.base;
    let (present, limits) = (base.as_ref().unwrap_or(&name), Limits::of_controller(own.max_bytes));
    shelf::keep_only(
        Shelf::Own,
        &retention::kept(&shelf::list(Shelf::Own)?, present, &limits, now() / 1000),
    )?;

    let (made, files) = (began.elapsed(), [base.as_ref(), Some(&name)].map(|name| Some(folder.join(name?))));
    let files: Vec<_> = files.into_iter().flatten().collect();
    let outcomes: Vec<_> = thread::scope(|scope| {
        let asked = own.holders.iter().filter(|(node, _)| holders.contains(node));
        let files = &files;
        let senders: Vec<_> = asked
            .map(|(node, address)| (node, scope.spawn(move || deliver(files, *address, own, caller))))
            .collect();
        senders.into_iter().filter_map(|(node, sender)| Some((node.clone(), sender.join().ok()?))).collect()
    });
    let sent = outcomes.iter().filter_map(|(_, outcome)| outcome.as_ref().ok()).min().copied();
    let failures: Failures =
        outcomes.into_iter().filter_map(|(node, outcome)| Some((node, outcome.err()?.into()))).collect();
    note_failures(holders, &failures);
    Ok(Round {
        failures,
        cost: if base.is_some() { made + sent.unwrap_or_default() } else { Duration::ZERO },
    })
}

fn lock(folder: &Path) -> Result<File> {
    let (file, began) = (File::open(folder).at("lock", folder)?, Instant::now());
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error).at("lock", folder),
            Err(TryLockError::WouldBlock) if began.elapsed() < LOCK_WAIT => thread::sleep(LOOK_EVERY / 10),
            Err(TryLockError::WouldBlock) => {
                return Err(Error::refused(
                    "another copy is still being made",
                    "the next one follows by itself",
                ));
            }
        }
    }
}

/// `files` are a whole copy, or a base and its supplement. Returns how long the last one took.
fn deliver(files: &[PathBuf], address: Ipv4Addr, own: &SenderSettings, caller: Caller) -> Result<Duration> {
    if files.iter().filter_map(|file| file.metadata().ok()).map(|found| found.len()).sum::<u64>()
        > own.max_bytes
    {
        return Err(too_large(own.max_bytes));
    }
    // The node has the base, as a rule.
    for attempt in [&files[files.len() - 1..], files] {
        let mut took = Some(Duration::ZERO);
        for file in attempt {
            let began = Instant::now();
            took = match send(file, address, caller)? {
                Receipt::Stored => Some(began.elapsed()),
                Receipt::NeedsBase => None,
                Receipt::Refused(problem) => return Err(Error::Refused(problem)),
            };
        }
        if let Some(took) = took {
            return Ok(took);
        }
    }
    Err(Error::refused("it does not keep the copy that it is sent", "look at its disk"))
}

fn send(path: &Path, address: Ipv4Addr, caller: Caller) -> Result<Receipt> {
    // One login serves the copies of a busy minute. It ends with the service, which also makes its folder.
    let shared = format!("-oControlPath=/run/{NAME}/%C");
    let sharing = match caller {
        Caller::Service => vec![shared.as_str(), "-oControlMaster=auto", "-oControlPersist=60"],
        Caller::Admin => Vec::new(),
    };
    let login = format!("{NAME}@{address}");
    let argv =
        [&["timeout", "1h", "ssh", "-T", "-F", SenderSettings::SSH_CONFIG], &sharing[..], &[&login, "store"]];
    let talk = || {
        let (stdout, stderr) = (process::memory_file()?, process::memory_file()?);
        let mut ssh = process::command(&Exec::new(argv.concat(), 0), None)?;
        ssh.stdin(File::open(path)?).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).status()?;
        std::io::Result::Ok((process::tail(stdout)?, process::tail(stderr)?))
    };
    let (stdout, stderr) = talk().at("send", path)?;
    let receipt = stdout.lines().find_map(|line| serde_json::from_str(line.strip_prefix(FRAME_PREFIX)?).ok());
    receipt.ok_or_else(|| {
        let said =
            stderr.lines().map(str::trim).rfind(|line| !line.is_empty()).unwrap_or("it gave no answer");
        let next = format!("see that the controller reaches its sshd, and that sshd lets the user {NAME} in");
        Error::refused(text::printable_line(said), next)
    })
}

pub fn undelivered() -> BTreeMap<NodeName, String> {
    serde_json::from_str(&files::text(UNDELIVERED)).unwrap_or_default()
}

fn note_failures(tried: &[NodeName], failures: &Failures) {
    let mut all = undelivered();
    all.retain(|node, _| !tried.contains(node));
    all.extend(failures.iter().map(|(node, problem)| (node.clone(), problem.headline().to_owned())));
    // `check` finds an old copy without it too.
    let _ = serde_json::to_vec(&all).map(|json| files::keep_record(UNDELIVERED.as_ref(), &json));
}

/// What calls for a new copy when it changes.
fn last_changes(state: Option<&StateFolder>) -> [Option<SystemTime>; 2] {
    let ledger = fs::metadata(Path::new(STATE_DIR).join(Copied::Ledger.name()));
    [state.and_then(|state| state.last_save().ok()?), ledger.and_then(|found| found.modified()).ok()]
}

/// It returns when `apply` has brought another build, which systemd then starts.
pub fn keep_sending() -> std::result::Result<(), Problem> {
    let launcher = || files::text(Path::new(STATE_DIR).join(HealthSettings::LAUNCHER));
    let (build, mut state, mut copied) = (launcher(), None, [None; 2]);
    let (mut due, mut rests_until) = (Instant::now(), Instant::now() + FIRST_PAUSE);
    let mut failing = HashMap::<NodeName, (Instant, Problem)>::new();
    while launcher() == build {
        thread::sleep(LOOK_EVERY);
        if Instant::now() < rests_until || Instant::now() < due && last_changes(state.as_ref()) == copied {
            continue;
        }
        // A copy without the records would be preferred to the older ones that have them.
        if !Path::new(STATE_DIR).join(Copied::Ledger.name()).exists() {
            continue;
        }
        let own: SenderSettings = settings(SenderSettings::PATH)?;
        let is_waiting =
            |node: &NodeName| failing.get(node).is_some_and(|(at, _)| at.elapsed() < RETRY_AFTER);
        let all = || own.holders.iter().map(|(node, _)| node.clone());
        let holders: Vec<_> = all().filter(|node| !is_waiting(node)).collect();
        let (before, began) = (copied, Instant::now());
        let outcome = Controller::find(&own.controller).and_then(|controller| {
            copied = last_changes(Some(state.insert(controller.state.clone())));
            round(&own, &controller, &holders, Caller::Service)
        });
        let (failures, rest) = match outcome {
            Ok(Round { failures, cost }) => (failures, (cost * REST).min(COPY_EVERY)),
            Err(error) => {
                let problem = Problem::from(error).context("no copy can be made");
                let failures = all().map(|node| (node, problem.clone())).collect();
                note_failures(&[], &failures);
                eprintln!("{}", problem.headline());
                (due, rests_until) = (began, Instant::now() + RETRY_AFTER / 4);
                continue;
            }
        };
        failing.retain(|node, _| all().any(|holder| holder == *node));
        let known: HashMap<_, _> = holders.iter().filter_map(|node| failing.remove_entry(node)).collect();
        for (node, problem) in failures {
            if known.get(&node).is_none_or(|(_, known)| *known != problem) {
                eprintln!("{node} has not got the copy: {}", problem.headline());
            }
            failing.insert(node, (Instant::now(), problem));
        }
        // One more copy follows a change. It has the records that were still on their way to the database, and
        // knows whether the saved queue holds the job that started last.
        let wait = match (copied != before, failing.is_empty()) {
            (true, _) => SAVE_LAG,
            (false, false) => RETRY_AFTER,
            (false, true) => COPY_EVERY,
        };
        (due, rests_until) = (began + wait + LOOK_EVERY, Instant::now() + rest);
    }
    Ok(())
}
