//! A running `serve`, with the fabric and the queue that it watches.

use std::env;

use super::{browser::Browser, slurm};
use crate::{
    harness::Sim,
    serve::running::{Client, Serve},
};

pub struct Site {
    server: Option<Serve>,
    pub sim: Sim,
    pub client: Client,
    /// Without a slash at its end.
    pub url: String,
    flags: String,
}

impl Site {
    /// It watches Slurm too, if `slurm::install` has put its stand-in there.
    pub fn start(sim: Sim, flags: &str) -> Self {
        let client = Client(([127, 0, 0, 1], 0).into());
        let mut site = Self { server: None, sim, client, url: String::new(), flags: flags.to_owned() };
        site.serve();
        site
    }

    /// At the same address as before.
    pub fn serve(&mut self) {
        let stand_ins = self.sim.path(slurm::FOLDER);
        let scope = if stand_ins.exists() { "" } else { "--fabric-only" };
        let line = format!("serve {scope} --state state --listen {} {}", self.client.0, self.flags);
        let mut command = self.sim.command(&line);
        command.env("PATH", env::join_paths([stand_ins, "/usr/bin".into(), "/bin".into()]).unwrap());
        let server = Serve::of(command);
        (self.client, self.url) = (*server, format!("http://{}", server.0));
        self.server = Some(server);
    }

    pub fn stop(&mut self) {
        self.server = None;
    }

    pub fn log(&self) -> String {
        self.server.as_ref().unwrap().log()
    }

    /// Loads the page afresh, as from a link in a message.
    #[track_caller]
    pub fn open(&self, browser: &mut Browser, view: &str) {
        if let Some(token) = self.client.token() {
            let source = format!("if (location.host) localStorage['beowright-token /'] = '{token}'");
            browser.call("Page.addScriptToEvaluateOnNewDocument", serde_json::json!({ "source": source }));
        }
        browser.open(&format!("{}/#/{view}", self.url));
    }

    /// Nothing has been asked of another server, and nothing has gone wrong in the page.
    #[track_caller]
    pub fn assert_tidy(&self, browser: &mut Browser) {
        browser.eval("0");
        let is_ours = |address: &&String| address.starts_with(&format!("{}/", self.url));
        let (ours, others): (Vec<_>, Vec<_>) = browser.requests.iter().partition(is_ours);
        assert!(!ours.is_empty() && others.is_empty(), "{others:#?}");
        assert!(browser.complaints.is_empty(), "{:#?}", browser.complaints);
    }
}

/// Changes the address of the page that is open.
#[track_caller]
pub fn go_to(browser: &mut Browser, view: &str) {
    browser.eval(&format!(
        "location.hash == '#/{view}' || new Promise(done => {{
            addEventListener('hashchange', () => done(true));
            location.hash = '#/{view}';
        }})"
    ));
}

/// Clicks where a user sees one of the theme's colours on the map: at the middle one of its pixels.
#[track_caller]
pub fn click_on_colour(browser: &mut Browser, colours: &[&str]) {
    let point = browser.until(&format!(
        "{{ const canvas = document.querySelector('canvas'), box = canvas.getBoundingClientRect();
            const hex = name => parseInt(getComputedStyle(canvas).getPropertyValue('--' + name).trim().slice(1), 16);
            const wanted = {colours:?}.map(hex), found = [];
            const pen = new OffscreenCanvas(canvas.width, canvas.height).getContext('2d');
            pen.drawImage(canvas, 0, 0);
            const data = pen.getImageData(0, 0, canvas.width, canvas.height).data;
            for (let at = 0; at < data.length; at += 4)
                if (wanted.includes(data[at] << 16 | data[at + 1] << 8 | data[at + 2])) found.push(at / 4);
            const pixel = found[found.length >> 1];
            found.length > 0 && [box.x + pixel % canvas.width, box.y + Math.floor(pixel / canvas.width)] }}"
    ));
    browser.click_at(point[0].as_f64().unwrap(), point[1].as_f64().unwrap());
}
