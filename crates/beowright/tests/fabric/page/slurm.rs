//! Stand-ins for Slurm's commands and for one node's DCGM exporter. The lab test `monitor` has real Slurm.

use std::{
    fs,
    io::{Read, Write},
    net::{Ipv4Addr, TcpListener},
    os::unix::fs::symlink,
    thread,
    time::SystemTime,
};

use crate::harness::Sim;

/// Within the simulation's folder. While it holds a file `down`, Slurm fails.
pub const FOLDER: &str = "slurm";

const GPUS: &str = "DCGM_FI_DEV_GPU_UTIL{gpu=\"0\",modelName=\"Stand-in\"} 93\n\
                    DCGM_FI_DEV_GPU_TEMP{gpu=\"0\",modelName=\"Stand-in\"} 71\n";

/// Its id, name, user and nodes. One without nodes is pending.
pub type Job<'a> = (u32, &'a str, &'a str, &'a str);

pub fn install(sim: &Sim, hosts: usize, jobs: &[Job]) {
    fs::create_dir(sim.path(FOLDER)).unwrap();
    for command in ["scontrol", "squeue", "sacct"] {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fabric/page/slurm.sh");
        symlink(script, sim.path(FOLDER).join(command)).unwrap();
    }
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let write = |name: &str, text: String| sim.write(&format!("{FOLDER}/{name}"), text);
    let busy: Vec<_> = jobs.iter().flat_map(|job| nodeset::expand(job.3).unwrap_or_default()).collect();
    let exporter = start_exporter();
    write("nodes", (1..=hosts).map(|number| node(number, &busy, exporter)).collect());
    write("queue", jobs.iter().map(|job| queued(job, now)).collect());
    let header = "JobID|JobName|User|Account|Partition|Submit|Start|End|Timelimit|State|NCPUS\n".to_owned();
    write("history", (1..=40).fold(header, |all, id| all + &ended(id, jobs[id as usize % jobs.len()], now)));
}

pub fn set_queue(sim: &Sim, jobs: &[Job]) {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    edit(sim, "queue", |_| jobs.iter().map(|job| queued(job, now)).collect());
}

/// In one step, since the stand-ins may be reading it.
pub fn edit(sim: &Sim, name: &str, change: impl FnOnce(String) -> String) {
    let (file, draft) = (sim.path(FOLDER).join(name), sim.path(FOLDER).join("draft"));
    fs::write(&draft, change(fs::read_to_string(&file).unwrap())).unwrap();
    fs::rename(draft, file).unwrap();
}

/// Only the first has a GPU, so no address but the exporter's is ever asked.
fn node(number: usize, busy: &[String], exporter: Ipv4Addr) -> String {
    let name = format!("node{number:02}");
    let (state, cpus) = if busy.contains(&name) { ("ALLOCATED", 32) } else { ("IDLE", 0) };
    let gpus =
        if number == 1 { format!("Gres=gpu:1 GresUsed=gpu:1 NodeAddr={exporter}") } else { String::new() };
    format!(
        "NodeName={name} CoresPerSocket=32\n   CPUAlloc={cpus} CPUTot=32 {gpus}\n   RealMemory=131072 AllocMem={}\n   \
         State={state} Partitions=main SlurmdStartTime=1\n\n",
        cpus * 2048
    )
}

fn queued(&(id, name, user, nodes): &Job, now: u64) -> String {
    let count = nodeset::expand(nodes).map_or(1, |nodes| nodes.len().max(1));
    let (state, reason) = if nodes.is_empty() { ("PENDING", "Resources") } else { ("RUNNING", "None") };
    let (cpus, submitted, started) = (count * 32, now - 4000, now - 3000);
    format!(
        "{id}¦{name}¦{user}¦lab¦main¦{state}¦{reason}¦{nodes}¦{count}¦{cpus}¦{submitted}¦{started}¦4:00:00¦cpu={cpus}¦\
         N/A¦N/A¦N/A¦\n"
    )
}

fn ended(id: u64, (_, name, user, _): Job, now: u64) -> String {
    let submitted = now - id * 20_000;
    let started = submitted + id * id % 900;
    format!("{id}|{name}|{user}|lab|main|{submitted}|{started}|{}|4:00:00|COMPLETED|32\n", started + 7000)
}

/// Its port is fixed, so it takes the first free address of a loopback range.
fn start_exporter() -> Ipv4Addr {
    let bind = |last| {
        let address = Ipv4Addr::new(127, 94, 0, last);
        Some((address, TcpListener::bind((address, 9400)).ok()?))
    };
    let (address, listener) = (1..255).find_map(bind).unwrap();
    answer_all(listener, "text/plain", GPUS);
    address
}

pub fn answer_all(listener: TcpListener, kind: &'static str, body: &'static str) {
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            // A browser opens connections ahead of need, and leaves them silent.
            thread::spawn(move || {
                let _ = stream.read(&mut [0; 8192]);
                let _ = write!(stream, "HTTP/1.0 200 OK\r\nContent-Type: {kind}\r\n\r\n{body}");
            });
        }
    });
}
