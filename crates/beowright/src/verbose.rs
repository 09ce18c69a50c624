//! `-v` and `-vv`: the log that all crates write through `activity`, on standard error.

use std::{fmt, io};

use tracing::{Subscriber, level_filters::LevelFilter};
use tracing_subscriber::{
    filter::Targets,
    fmt::{MakeWriter, format::Writer},
    layer::SubscriberExt,
};

use crate::output;

pub fn start(verbosity: u8) {
    if verbosity > 0 {
        let _ = tracing::subscriber::set_global_default(subscriber(verbosity, || Lines(output::tell)));
    }
}

fn subscriber(
    verbosity: u8,
    writer: impl for<'a> MakeWriter<'a> + Send + Sync + 'static,
) -> impl Subscriber + Send + Sync {
    let level = if verbosity > 1 { LevelFilter::DEBUG } else { LevelFilter::INFO };
    let clock: fn(&mut Writer<'_>) -> fmt::Result = |line| {
        let now = jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::system());
        write!(line, "{}", now.strftime("%H:%M:%S%.3f"))
    };
    let lines = tracing_subscriber::fmt::layer().with_level(false).with_target(false).with_timer(clock);
    tracing_subscriber::registry()
        .with(lines.with_writer(writer))
        .with(Targets::new().with_target(activity::TARGET, level))
}

/// Each write is one event. It stays one line, whatever a node has put into it.
struct Lines<F>(F);

impl<F: Fn(&str)> io::Write for Lines<F> {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        // A command that someone typed may hold a password.
        let text = String::from_utf8_lossy(event);
        self.0(&protocol::without_secrets(text.trim_end()).replace('\n', "\\n"));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::{
        sync::{Arc, Mutex},
        time::Duration,
    };

    use protocol::{
        Bytes,
        logging::{CommandLog, RequestLog},
        wire::{Exec, Output, Put},
    };

    use super::*;

    const SECRET: &str = "hunter2";

    /// Without the times.
    fn logged(verbosity: u8, work: impl FnOnce()) -> Vec<String> {
        let lines = Arc::new(Mutex::new(Vec::new()));
        let kept = lines.clone();
        let writer = move || {
            let kept = kept.clone();
            Lines(move |line: &str| {
                let text = line.split_once(' ').unwrap().1;
                let untimed = text.rsplit_once(" (").filter(|_| text.ends_with(" s)"));
                kept.lock().unwrap().push(untimed.map_or(text, |(text, _)| text).to_owned());
            })
        };
        tracing::subscriber::with_default(subscriber(verbosity, writer), work);
        lines.lock().unwrap().clone()
    }

    fn traffic() {
        let output = |stderr: &str| Output {
            code: Some(1),
            timed_out: false,
            stdout: SECRET.to_owned(),
            stderr: stderr.to_owned(),
        };
        let put = Put { name: "cluster/munge.key".to_owned(), content: Some(SECRET.into()) };
        RequestLog::begin("n1", &put.into()).end(&Err::<(), _>(SECRET));
        let env = vec![("KEY".to_owned(), SECRET.to_owned())];
        let unmunge = Exec { stdin: SECRET.into(), env, ..Exec::new(["unmunge"], 1) };
        RequestLog::begin("n1", &unmunge.into()).end(&Ok::<_, ()>(output(SECRET)));
        let read = protocol::wire::Look::default();
        RequestLog::begin("n1", &read.into()).end(&Ok::<_, ()>(Bytes::from(SECRET)));
        let complaint = output("cannot fetch http://me:hunter2@proxy/\n");
        CommandLog::new(&Exec::new(["sh", "-c", SECRET], 1), Some(&complaint), Duration::ZERO).write("n1");
        activity::finished("n1: run `login --password=hunter2 \nforged`", Duration::ZERO);
        tracing::error!(target: "hyper", "authorization: Bearer {SECRET}");
    }

    #[test]
    fn each_level_says_more_and_none_shows_a_secret() {
        let steps = [
            "n1: Put cluster/munge.key: failed",
            "n1: Exec `unmunge`: exit 1",
            "n1: Look",
            "n1:   `sh -c (a script)`: exit 1",
            "n1: run `login --password=(removed) \\nforged`",
        ];
        assert_eq!(logged(1, traffic), steps);
        let all = logged(2, traffic).join("\n");
        let details = ["n1: Look ...", "stdout: 7 bytes", "stderr: cannot fetch http://(removed)@proxy/"];
        assert!(steps.iter().chain(&details).all(|line| all.contains(line)), "{all}");
        assert!(!all.contains(SECRET), "{all}");
    }
}
