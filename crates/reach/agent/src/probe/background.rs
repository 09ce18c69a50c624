//! Work that may never end. Its thread is left behind, and goes with the process.

use std::{
    sync::{Arc, Mutex, mpsc},
    thread,
    time::{Duration, Instant},
};

use protocol::evidence::Probed;

/// For a program to answer, on a node that may be busy.
pub const COMMAND_SECONDS: u64 = 8;
const FILE_SECONDS: u64 = 5;
const MOST_THREADS: usize = 128;

pub struct Pending<T> {
    result: mpsc::Receiver<T>,
    deadline: Instant,
    seconds: u64,
}

impl<T: Send + 'static> Pending<T> {
    pub fn start(seconds: u64, work: impl FnOnce() -> T + Send + 'static) -> Self {
        let (sender, result) = mpsc::channel();
        // A node that can start no thread shows as one that does not answer.
        let _ = thread::Builder::new().spawn(move || sender.send(work()));
        Self { result, deadline: Instant::now() + Duration::from_secs(seconds), seconds }
    }

    /// For what a dead file server would block.
    pub fn of_files(work: impl FnOnce() -> T + Send + 'static) -> Self {
        Self::start(FILE_SECONDS, work)
    }

    /// For a program that has `COMMAND_SECONDS`, and a little work around it.
    pub fn of_command(work: impl FnOnce() -> T + Send + 'static) -> Self {
        Self::start(COMMAND_SECONDS + 2, work)
    }

    pub fn wait(self) -> Probed<T> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        self.result.recv_timeout(left).map_err(|_| format!("no answer within {} s", self.seconds))
    }
}

pub type Job<T> = Box<dyn FnOnce() -> T + Send>;

/// The results of the jobs that end in time, in the jobs' order.
pub fn in_pool<T: Send + 'static>(jobs: Vec<Job<T>>, limit: Duration) -> Vec<T> {
    let deadline = Instant::now() + limit;
    let threads = jobs.len().min(MOST_THREADS);
    let queue = Arc::new(Mutex::new(jobs.into_iter().enumerate()));
    let (sender, results) = mpsc::channel();
    for _ in 0..threads {
        let (queue, sender) = (queue.clone(), sender.clone());
        let next = move || queue.lock().ok()?.next();
        let _ = thread::Builder::new().spawn(move || {
            while let Some((index, job)) = next()
                && sender.send((index, job())).is_ok()
            {}
        });
    }
    drop(sender);
    let receive = || results.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
    let mut done: Vec<_> = std::iter::from_fn(receive).collect();
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn never() -> usize {
        loop {
            thread::park();
        }
    }

    #[test]
    fn work_that_hangs_is_given_up() {
        assert_eq!(Pending::start(0, never).wait(), Err("no answer within 0 s".to_owned()));
        assert_eq!(Pending::start(600, || 7).wait(), Ok(7));
    }

    #[test]
    fn a_pool_keeps_the_order_of_more_jobs_than_threads() {
        let jobs = (0..300_usize).map(|number| Box::new(move || number) as Job<usize>).collect();
        assert_eq!(in_pool(jobs, Duration::from_secs(600)), Vec::from_iter(0..300));
        assert_eq!(in_pool(vec![Box::new(never) as Job<usize>], Duration::ZERO), [0; 0]);
    }
}
