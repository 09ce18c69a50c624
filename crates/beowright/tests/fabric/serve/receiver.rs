//! Stands in for Slack, and for a webhook.

use std::{
    collections::VecDeque,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Instant,
};

use serde_json::Value;

use crate::harness::eventually;

#[derive(Default)]
pub struct Script {
    /// The next answers, each from the status on. After them it takes all, unless it is broken.
    pub answers: VecDeque<&'static str>,
    pub is_broken: bool,
    pub tries: Vec<Instant>,
    pub taken: Vec<Value>,
}

pub struct Receiver {
    pub port: u16,
    script: Arc<Mutex<Script>>,
}

impl Receiver {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, script) = (listener.local_addr().unwrap().port(), Arc::<Mutex<Script>>::default());
        let own = script.clone();
        thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = answer(&stream, &own)));
        Self { port, script }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/services/SECRET", self.port)
    }

    pub fn script(&self) -> std::sync::MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<Value> {
        eventually("a delivery", || self.script().taken.len() >= count);
        self.script().taken.clone()
    }

    /// Of a webhook, each as `firing link-down`.
    pub fn news(&self) -> Vec<String> {
        let line = |body: &Value| format!("{} {}", body["status"], body["alert"]["kind"]).replace('"', "");
        self.script().taken.iter().map(line).collect()
    }
}

fn answer(mut stream: &TcpStream, script: &Mutex<Script>) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length =
        head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok())?;
    let mut body = vec![0; length];
    reader.read_exact(&mut body).ok()?;
    let mut script = script.lock().unwrap();
    script.tries.push(Instant::now());
    let refusal = script.answers.pop_front().or(script.is_broken.then_some("503 Busy\r\n\r\n"));
    if refusal.is_none() {
        script.taken.push(serde_json::from_slice(&body).unwrap());
    }
    stream.write_all(format!("HTTP/1.0 {}", refusal.unwrap_or("200 OK\r\n\r\nok")).as_bytes()).ok()
}
