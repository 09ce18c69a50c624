//! Whether a monitor that comes earlier in the cluster file is at work, and so speaks for this one.

use std::{
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use diagnose::watch::{Lookout, Way};
use protocol::{evidence::IsRunning, expected::WatchSettings};

use crate::{feed::Primary, lock};

/// A restart is no reason to take over, and nor is a connection that broke long ago.
const SECOND_LOOK: Duration = Duration::from_secs(6);
const REMEMBERED: Duration = Duration::from_secs(5);

/// `None` on the first monitor node.
pub fn primary(way: &Way, own_name: &str) -> Option<Primary> {
    let monitors = way.cluster.nodes.iter().filter(|node| node.roles.monitor);
    let earlier: Vec<_> = monitors.take_while(|node| node.name.as_str() != own_name).cloned().collect();
    earlier.first()?;
    let state = Mutex::new((Lookout::new(way.clone()), None::<(Instant, bool)>));
    Some(Arc::new(move || {
        let (lookout, last) = &mut *lock(&state);
        if let Some((_, answer)) = last.filter(|(asked, _)| asked.elapsed() < REMEMBERED) {
            return answer;
        }
        let mut look = || {
            let call = IsRunning { unit: WatchSettings::MONITOR.to_owned() };
            let answers = lookout.ask(&Vec::from_iter(&earlier), call).unwrap_or_default();
            answers.iter().any(|(_, runs)| *runs == Ok(true))
        };
        let is_at_work = look() || {
            thread::sleep(SECOND_LOOK);
            look()
        };
        *last = Some((Instant::now(), is_at_work));
        is_at_work
    }))
}
