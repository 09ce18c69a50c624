//! Asks the monitors that come earlier in the cluster file whether they drain and deliver, or this one must.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use diagnose::watch::{ClusterAccess, ConnectionPool};
use protocol::evidence::ReadMonitor;

use crate::{
    feed::{Duty, Primary},
    lock,
};

/// The standby asks twice before it takes over, since the primary may be restarting or the connection may be stale.
const SECOND_LOOK: Duration = Duration::from_secs(6);
const REMEMBERED: Duration = Duration::from_secs(5);

/// `None` on the first monitor node.
pub fn primary(access: &ClusterAccess, own_name: &str) -> Option<Primary> {
    let monitors = access.cluster.nodes.iter().filter(|node| node.roles.monitor);
    let earlier: Vec<_> = monitors.take_while(|node| node.name.as_str() != own_name).cloned().collect();
    earlier.first()?;
    let state = Mutex::new((ConnectionPool::new(access.clone()), HashMap::<Duty, (Instant, bool)>::new()));
    Some(Arc::new(move |duty| {
        let (pool, last) = &mut *lock(&state);
        if let Some(&(_, answer)) = last.get(&duty).filter(|(asked, _)| asked.elapsed() < REMEMBERED) {
            return answer;
        }
        let mut look = || {
            let answers = pool.ask(&Vec::from_iter(&earlier), ReadMonitor).unwrap_or_default();
            answers
                .iter()
                .any(|(_, answer)| answer.as_ref().is_ok_and(|monitor| duty.is_performed_by(monitor)))
        };
        let is_performed = look() || {
            thread::sleep(SECOND_LOOK);
            look()
        };
        last.insert(duty, (Instant::now(), is_performed));
        is_performed
    }))
}
