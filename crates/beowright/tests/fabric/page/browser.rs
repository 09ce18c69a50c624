//! Real Chromium, driven through the DevTools protocol on a pair of pipes.

use std::{
    env, fs,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdin, Command, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(90);

/// Chromium reads descriptor 3 and writes descriptor 4.
const LAUNCHER: &str = r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >&2"#;

const FLAGS: [&str; 11] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

/// A browser with one tab.
pub struct Browser {
    process: Child,
    commands: ChildStdin,
    messages: Receiver<Value>,
    last_id: u64,
    tab: Option<String>,
    profile: TempDir,
    /// The address of everything that a page has asked for.
    pub requests: Vec<String>,
    /// Exceptions, and the console's warnings and errors.
    pub complaints: Vec<String>,
}

impl Browser {
    pub fn start() -> Self {
        let profile = tempfile::tempdir().unwrap();
        let program = env::var("BEOWRIGHT_CHROMIUM").unwrap_or("chromium".into());
        let mut process = Command::new("sh")
            .args(["-c", LAUNCHER, &program])
            .args(FLAGS)
            .args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(fs::File::create(profile.path().join("log")).unwrap())
            .spawn()
            .unwrap();
        let (sender, messages) = mpsc::channel();
        let output = BufReader::new(process.stdout.take().unwrap());
        thread::spawn(move || {
            let mut messages = output.split(0).map_while(Result::ok);
            messages.try_for_each(|bytes| sender.send(serde_json::from_slice(&bytes).unwrap_or_default()))
        });
        let commands = process.stdin.take().unwrap();
        let (requests, complaints) = Default::default();
        let mut browser =
            Self { process, commands, messages, last_id: 0, tab: None, profile, requests, complaints };

        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let tab = browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}));
        browser.tab = tab["sessionId"].as_str().map(str::to_owned);
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        browser.resize(1280, 800);
        browser
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.try_call(method, params).unwrap_or_else(|error| panic!("{method}: {error}"))
    }

    fn try_call(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        self.last_id += 1;
        let mut command = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(tab) = &self.tab {
            command["sessionId"] = json!(tab);
        }
        // If it has ended, the missing answer says so.
        let _ = self.commands.write_all(format!("{command}\0").as_bytes());
        loop {
            let mut message = self.messages.recv_timeout(PATIENCE).unwrap_or_else(|error| {
                let log = fs::read_to_string(self.profile.path().join("log")).unwrap_or_default();
                panic!("Chromium did not answer {method}; is it installed? {error}\n{log}")
            });
            if message["id"] != self.last_id {
                self.note(&message);
            } else if message["error"].is_null() {
                return Ok(message["result"].take());
            } else {
                return Err(message["error"].take());
            }
        }
    }

    fn note(&mut self, event: &Value) {
        let details = &event["params"];
        let is_bad = |level: &Value| level == "error" || level == "warning";
        match event["method"].as_str().unwrap_or_default() {
            "Network.requestWillBeSent" => {
                self.requests.extend(details["request"]["url"].as_str().map(str::to_owned))
            }
            "Runtime.exceptionThrown" => self.complaints.push(details.to_string()),
            "Runtime.consoleAPICalled" if is_bad(&details["type"]) => {
                self.complaints.push(details.to_string())
            }
            "Log.entryAdded" if is_bad(&details["entry"]["level"]) => {
                self.complaints.push(details.to_string())
            }
            _ => {}
        }
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let size = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size);
    }

    /// Sets what the system prefers: `light` or `dark`.
    pub fn prefer(&mut self, theme: &str) {
        let features = json!([{"name": "prefers-color-scheme", "value": theme}]);
        self.call("Emulation.setEmulatedMedia", json!({"features": features}));
    }

    pub fn leave(&mut self) {
        self.call("Page.navigate", json!({"url": "about:blank"}));
        self.until("location.href == 'about:blank'");
    }

    /// Loads it afresh, as from a link in another program.
    #[track_caller]
    pub fn open(&mut self, address: &str) {
        self.leave();
        self.call("Page.navigate", json!({"url": address}));
        self.until("location.href != 'about:blank' && document.readyState == 'complete'");
    }

    fn try_eval(&mut self, script: &str) -> Result<Value, Value> {
        let request = json!({"expression": script, "returnByValue": true, "awaitPromise": true});
        let mut answer = self.try_call("Runtime.evaluate", request)?;
        match answer["exceptionDetails"].take() {
            Value::Null => Ok(answer["result"]["value"].take()),
            exception => Err(exception),
        }
    }

    #[track_caller]
    pub fn eval(&mut self, script: &str) -> Value {
        self.try_eval(script).unwrap_or_else(|error| panic!("{script}: {error}"))
    }

    /// Waits for a value that is neither false nor null.
    #[track_caller]
    pub fn until(&mut self, script: &str) -> Value {
        let started = Instant::now();
        loop {
            match self.try_eval(script) {
                Ok(value) if !value.is_null() && value != false => return value,
                last if started.elapsed() > PATIENCE => {
                    panic!("timed out: {script}\n{last:?}\n{}\n{:#?}", self.text("body"), self.complaints)
                }
                _ => thread::sleep(Duration::from_millis(80)),
            }
        }
    }

    /// What a user reads in the first such element.
    #[track_caller]
    pub fn text(&mut self, selector: &str) -> String {
        let text = self.eval(&format!("document.querySelector({})?.innerText", json!(selector)));
        text.as_str().unwrap_or_default().to_owned()
    }

    /// Waits until a user can read all of `words` in the first such element.
    #[track_caller]
    pub fn read(&mut self, selector: &str, words: &[&str]) {
        let (selector, words) = (json!(selector), json!(words));
        self.until(&format!(
            "{words}.every(word => document.querySelector({selector})?.innerText.includes(word))"
        ));
    }

    /// Waits until the first such element has text, and none of `words`.
    #[track_caller]
    pub fn miss(&mut self, selector: &str, words: &[&str]) {
        let (selector, words) = (json!(selector), json!(words));
        self.until(&format!(
            "{{ const text = document.querySelector({selector}).innerText;
                text != '' && !{words}.some(word => text.includes(word)) }}"
        ));
    }

    /// Waits until an element that shows `words` is within the window, without any scrolling.
    #[track_caller]
    pub fn see(&mut self, selector: &str, words: &str) {
        let (selector, words) = (json!(selector), json!(words));
        self.until(&format!(
            "[...document.querySelectorAll({selector})].filter(each => each.innerText.includes({words}))
                .map(each => each.getBoundingClientRect())
                .some(box => box.top >= 0 && box.left >= 0 && box.bottom <= innerHeight && box.right <= innerWidth)"
        ));
    }

    /// Clicks, with the mouse, on the first such element that shows `words`.
    #[track_caller]
    pub fn click(&mut self, selector: &str, words: &str) {
        let (selector, words) = (json!(selector), json!(words));
        let point = self.until(&format!(
            "{{ const found = [...document.querySelectorAll({selector})]
                    .find(each => each.checkVisibility() && each.innerText.includes({words}));
                found.scrollIntoView({{block: 'nearest'}});
                const box = found.getClientRects()[0], [x, y] = [box.x + box.width / 2, box.y + box.height / 2];
                found.contains(document.elementFromPoint(x, y)) && [x, y] }}"
        ));
        self.click_at(point[0].as_f64().unwrap(), point[1].as_f64().unwrap());
    }

    pub fn click_at(&mut self, x: f64, y: f64) {
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    /// A character, or a key's name such as `Enter` or `Shift+Tab`.
    pub fn press(&mut self, key: &str) {
        const SHIFT: u8 = 8;
        let (modifiers, key) = key.strip_prefix("Shift+").map_or((0, key), |key| (SHIFT, key));
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            "Escape" => (27, ""),
            "ArrowLeft" => (37, ""),
            "ArrowUp" => (38, ""),
            "ArrowRight" => (39, ""),
            "ArrowDown" => (40, ""),
            character => (0, character),
        };
        for kind in ["keyDown", "keyUp"] {
            let event = json!({
                "type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text, "modifiers": modifiers,
            });
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    pub fn type_in(&mut self, text: &str) {
        text.chars().for_each(|character| self.press(&character.to_string()));
    }

    pub fn save_picture(&mut self, file: &Path) {
        let picture = self.call("Page.captureScreenshot", json!({"format": "png"}));
        fs::write(file, BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap()).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Asked, it also ends its helpers and leaves the profile alone.
        let _ = self.commands.write_all(b"{\"id\":0,\"method\":\"Browser.close\"}\0");
        while self.messages.recv_timeout(Duration::from_secs(10)).is_ok() {}
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
