use std::{
    fs,
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    process::{Child, Command, Stdio},
};

use monitor::api::{EventKind, SourceState};
use serde_json::Value;

use super::{
    access::make_certificate,
    receiver::Receiver,
    running::{Client, Serve, command},
};
use crate::harness::{Sim, assert_has, eventually};

/// It ends with the test.
pub struct Process(Child);

impl Process {
    pub fn start(mut command: Command) -> Self {
        let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        Self(child.unwrap_or_else(|error| panic!("install {:?}: {error}", command.get_program())))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn letters_outlast_a_broken_receiver_and_a_kill() {
    let (sim, slack, hook) = (Sim::new("fat-tree"), Receiver::new(), Receiver::new());
    sim.write("names", "0x0002c90300000020 \"<!channel> & co\"\n");
    sim.write("slack", format!("\u{feff}{}\r\n", slack.url()));
    hook.script().is_broken = true;
    slack.script().answers.push_back("429 Slow\r\nRetry-After: 2\r\n\r\n");
    let flags =
        "--slack-webhook-file slack --webhook-file hook --node-name-map names --url https://watch.example/";
    let serve = Serve::start(&sim, flags);
    eventually("the missing file shows", || serve.source("webhook").state == SourceState::Failing);
    sim.write("hook", hook.url());
    sim.run("lab break cable node16", 0);
    let text = slack.wait_for(1)[0]["text"].as_str().unwrap().to_owned();
    assert_has(
        &text,
        &[
            "[ERROR] leaf4 port 4 &lt;-&gt; &lt;!channel&gt; &amp; co port 1 is down",
            "fix: ",
            "https://watch.example/#/alerts",
        ],
    );
    let tries = slack.script().tries.clone();
    assert!((tries[1] - tries[0]).as_secs_f64() >= 2.0);

    slack.script().answers.push_back("404 Not Found\r\n\r\nchannel_not_found");
    sim.console(&["ReLink {node16}[1]"]);
    eventually("Slack's refusal", || {
        serve
            .events()
            .iter()
            .any(|event| event.kind == EventKind::Failed && event.message.ends_with("channel_not_found"))
    });
    eventually("the link's return", || serve.alerts().iter().all(|alert| alert.subnet.is_none()));
    assert!(!hook.script().tries.is_empty());
    assert!(
        !format!("{}{}", serve.log(), serve.ask("GET /api/v1/overview", &[], "").body).contains("SECRET")
    );
    drop(serve);

    hook.script().is_broken = false;
    let _serve = Serve::start(&sim, flags);
    eventually("both notifications", || hook.news().contains(&"resolved link-down".to_owned()));
    assert_eq!(
        hook.news().iter().filter(|line| line.ends_with("link-down")).collect::<Vec<_>>(),
        ["firing link-down", "resolved link-down"]
    );
}

#[test]
fn real_alertmanager_takes_an_alert_and_its_end() {
    let sim = Sim::new("fat-tree");
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    sim.write("alertmanager.yml", "route: {receiver: none}\nreceivers: [{name: none}]\n");
    let start = || {
        let mut command = Command::new("prometheus-alertmanager");
        command.args(["--config.file=alertmanager.yml", "--storage.path=data", "--cluster.listen-address="]);
        command.arg(format!("--web.listen-address={address}")).current_dir(sim.path(""));
        let process = Process::start(command);
        eventually("Alertmanager listens", || std::net::TcpStream::connect(address).is_ok());
        process
    };
    let held = || -> Vec<Value> {
        serde_json::from_str(&Client(address).ask("GET /api/v2/alerts", &[], "").body).unwrap()
    };

    let (alertmanager, flags) = (start(), format!("--alertmanager http://{address}/"));
    let serve = Serve::start(&sim, &flags);
    sim.run("lab break cable node16", 0);
    eventually("the alert", || !held().is_empty());
    let [alert] = &held()[..] else { panic!("{:?}", held()) };
    assert_eq!(
        [&alert["labels"]["alertname"], &alert["labels"]["severity"], &alert["annotations"]["nodes"]],
        ["link-down", "error", "node16"]
    );

    // Alertmanager keeps no alert over a restart, so it must be repeated.
    serve.stop();
    drop(alertmanager);
    let (_alertmanager, _serve) = (start(), Serve::start(&sim, &flags));
    eventually("the repeat", || {
        held().first().is_some_and(|again| again["fingerprint"] == alert["fingerprint"])
    });
    sim.console(&["ReLink {node16}[1]"]);
    eventually("its end", || held().is_empty());
}

/// The receiver is another `serve`, which knows no such route: its answer shows that TLS went through.
#[test]
fn a_receiver_is_found_by_getent_and_trusted_by_the_systems_roots() {
    let sim = Sim::new("fat-tree");
    make_certificate(&sim, "DNS:hooks.test");
    let receiver = Serve::of(command(
        &sim,
        "--state other --interval 60 --url https://hooks.test --tls-certificate server.pem --tls-key server.key",
    ));
    sim.write("hook", format!("https://hooks.test:{}/ufmRest/x", receiver.0.port()));
    fs::create_dir(sim.path("bin")).unwrap();
    sim.write(
        "bin/getent",
        "#!/bin/sh\n[ \"$*\" = 'ahosts -- hooks.test' ] && echo '127.0.0.1       STREAM hooks.test'\n",
    );
    fs::set_permissions(sim.path("bin/getent"), fs::Permissions::from_mode(0o755)).unwrap();
    let has_failed = |serve: &Serve, cause: &str| {
        serve.source("webhook").error.is_some_and(|error| error.to_string().contains(cause))
    };

    let serve = Serve::start(&sim, "--webhook-file hook");
    sim.run("lab break cable", 0);
    eventually("distrust", || has_failed(&serve, "certificate"));
    serve.stop();
    let mut trusting = command(&sim, "--webhook-file hook");
    trusting.env("SSL_CERT_FILE", sim.path("ca.pem"));
    let serve = Serve::of(trusting);
    eventually("an answer", || has_failed(&serve, "it answered 404"));
}

#[test]
fn what_still_fires_reaches_a_receiver_that_is_repaired_or_new_unless_it_was_silenced_meanwhile() {
    let (sim, hook, slack) = (Sim::new("fat-tree"), Receiver::new(), Receiver::new());
    sim.write("hook", hook.url());
    sim.write("slack", slack.url());
    let refusals = ["401 No\r\n\r\n", "403 No\r\n\r\n", "404 No\r\n\r\n"];
    hook.script().answers.extend(refusals.into_iter().cycle().take(30));
    let serve = Serve::start(&sim, "--webhook-file hook");
    sim.run("lab break cable node05", 0);
    sim.run("lab break cable node16", 0);
    serve.firing(&["link-down", "link-down", "source-failing"]);
    eventually("each refusal", || hook.script().tries.len() >= 3);
    assert_eq!(serve.post("/silences", r#"{"device": "node05 node06", "seconds": 600}"#).status, 201);
    hook.script().answers.clear();
    assert_eq!(hook.wait_for(1)[0]["alert"]["nodes"][0], "node16");
    let alerts = serve.firing(&["link-down", "link-down"]);
    assert_eq!(hook.news().len(), 1);
    let held = alerts.iter().find(|alert| alert.silenced_by.is_some()).unwrap();
    assert_eq!(serve.post(&format!("/alerts/{}/unsilence", held.id), "").status, 204);
    assert_eq!(hook.wait_for(2)[1]["alert"]["nodes"][0], "node05");
    serve.stop();

    let _serve = Serve::start(&sim, "--webhook-file hook --slack-webhook-file slack");
    assert_has(&slack.wait_for(1)[0].to_string(), &["node05", "node16"]);
    assert_eq!(hook.news().len(), 2);
}
