//! Programs and folders that must not outlive the connection.

use std::{
    fs::{self, DirBuilder, Permissions},
    net::{Ipv4Addr, TcpListener},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    process::{Child, ExitStatus, Stdio},
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use protocol::{
    bench::{Hold, Scratch, StartServer, Timed, Timing},
    wire::{Exec, Output},
};

use crate::{
    accounts::Accounts,
    error::{At, Error, Result},
    process::{self, GRACE},
    systemd::listens,
};

const GLANCE: Duration = Duration::from_millis(2);

struct Kept {
    holders: Vec<Child>,
    server: Option<Started>,
    folders: Vec<String>,
}

static KEPT: Mutex<Kept> = Mutex::new(Kept { holders: Vec::new(), server: None, folders: Vec::new() });

fn kept() -> MutexGuard<'static, Kept> {
    KEPT.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn scratch(call: &Scratch) -> Result<()> {
    let mut kept = kept();
    for (folder, mode) in [(call.folder(), 0o755), (call.shared_memory(), 0o1777)] {
        if !kept.folders.contains(&folder) {
            DirBuilder::new().mode(0o700).create(&folder).at("make", &folder)?;
            kept.folders.push(folder.clone());
            fs::set_permissions(&folder, Permissions::from_mode(mode)).at("open up", &folder)?;
        }
    }
    let (Some(program), path) = (&call.program, call.program_path()) else { return Ok(()) };
    fs::write(&path, &**program)
        .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o755)))
        .at("write", &path)
}

pub fn hold(Hold(exec): &Hold, is_cut_off: &AtomicBool) -> Result<Output> {
    let mut started = Started::new(exec, Stdio::piped())?;
    let says_ready =
        |started: &Started| started.output(None).is_ok_and(|said| said.stdout.contains(Hold::READY));
    let status = started.wait(exec, |started| is_cut_off.load(Ordering::SeqCst) || says_ready(started))?;
    if status.is_none() && says_ready(&started) {
        let output = Output { code: Some(0), timed_out: false, ..started.output(None)? };
        kept().holders.push(started.child);
        return Ok(output);
    }
    end(&mut started.child);
    started.output(status)
}

pub fn timed(Timed(exec): &Timed, is_cut_off: &AtomicBool) -> Result<Timing> {
    let began = Instant::now();
    let mut started = Started::new(exec, process::input(exec).at("pass", "the input")?.into())?;
    let status = started.wait(exec, |_| is_cut_off.load(Ordering::SeqCst))?;
    let seconds = began.elapsed().as_secs_f64();
    end(&mut started.child);
    Ok(Timing { output: started.output(status)?, seconds })
}

pub fn start_server(call: &StartServer, is_cut_off: &AtomicBool) -> Result<std::result::Result<u16, Output>> {
    stop_server()?;
    // Another program's listener would be taken for ours.
    let free =
        TcpListener::bind((Ipv4Addr::UNSPECIFIED, call.port)).and_then(|listener| listener.local_addr());
    let port = free.at("listen on", format!("TCP port {}", call.port))?.port();
    let mut exec = call.exec.clone();
    exec.argv.push(port.to_string());
    let mut started = Started::new(&exec, Stdio::null())?;
    let status = started.wait(&exec, |_| {
        thread::sleep(10 * GLANCE);
        is_cut_off.load(Ordering::SeqCst) || listens(port)
    })?;
    if status.is_none() && listens(port) {
        kept().server = Some(started);
        return Ok(Ok(port));
    }
    end(&mut started.child);
    started.output(status).map(Err)
}

pub fn stop_server() -> Result<Option<Output>> {
    let Some(mut server) = kept().server.take() else { return Ok(None) };
    let status = server.child.try_wait().ok().flatten();
    end(&mut server.child);
    server.output(status).map(Some)
}

/// The agent calls this as it ends, too.
pub fn release() {
    let _ = stop_server();
    let mut kept = kept();
    for mut holder in kept.holders.drain(..) {
        drop(holder.stdin.take());
        if !ends_soon(&mut holder) {
            end(&mut holder);
        }
    }
    for folder in kept.folders.drain(..) {
        // A rank that is only now being ended may still write there.
        for _ in 0..20 {
            if fs::remove_dir_all(&folder).is_ok() {
                break;
            }
            thread::sleep(Duration::from_millis(100));
        }
    }
}

struct Started {
    child: Child,
    stdout: fs::File,
    stderr: fs::File,
}

impl Started {
    fn new(exec: &Exec, stdin: Stdio) -> Result<Self> {
        let accounts = exec
            .user
            .as_ref()
            .map(|name| Accounts::with_directory(std::slice::from_ref(name)))
            .transpose()?;
        let user = exec.user.as_ref().zip(accounts.as_ref()).map(|(name, accounts)| {
            let missing = || Error::refused(format!("there is no user {name}"), "name another with --user");
            accounts.user(name).ok_or_else(missing)
        });
        let user = user.transpose()?;
        let start = || -> std::io::Result<Self> {
            let (stdout, stderr) = (process::memory_file()?, process::memory_file()?);
            let mut command = process::command(exec, user)?;
            let child =
                command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn()?;
            Ok(Self { child, stdout, stderr })
        };
        start().at("run", exec.argv.first().map_or("", String::as_str))
    }

    /// `None` if it still runs at its limit, or when `has_waited_enough`.
    fn wait(&mut self, exec: &Exec, has_waited_enough: impl Fn(&Self) -> bool) -> Result<Option<ExitStatus>> {
        let began = Instant::now();
        loop {
            let status = self.child.try_wait().at("wait for", "a program")?;
            if status.is_some() || has_waited_enough(self) || began.elapsed().as_secs() >= exec.seconds {
                return Ok(status);
            }
            thread::sleep(GLANCE);
        }
    }

    fn output(&self, status: Option<ExitStatus>) -> Result<Output> {
        // Opened anew, so that reading does not move the place where the program writes.
        let read = |file: &fs::File| {
            let path = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file));
            fs::File::open(&path).and_then(process::tail).at("read", &path)
        };
        Ok(Output {
            code: status.and_then(|status| status.code()),
            timed_out: status.is_none(),
            stdout: read(&self.stdout)?,
            stderr: read(&self.stderr)?,
        })
    }
}

fn ends_soon(child: &mut Child) -> bool {
    let began = Instant::now();
    while matches!(child.try_wait(), Ok(None)) {
        if began.elapsed() > GRACE {
            return false;
        }
        thread::sleep(GLANCE);
    }
    true
}

/// Asks first, because a launcher has ranks on other nodes to end.
fn end(child: &mut Child) {
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        if matches!(child.try_wait(), Ok(None)) {
            let _ = killpg(Pid::from_raw(child.id().cast_signed()), signal);
            ends_soon(child);
        }
    }
}
