//! The state of a node's GPUs, as NVIDIA's tools print it.

use std::{
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use protocol::{
    evidence::{GpuText, Probed},
    wire::Exec,
};

use crate::probe::{
    installation::{is_in_path, run},
    smi::{self, READINGS, tells_of_a_lost_gpu, tells_of_no_gpu},
};

pub const DCGM_PORT: u16 = 9400;
const CONNECT_LIMIT: Duration = Duration::from_secs(2);
const ANSWER_LIMIT: Duration = Duration::from_secs(5);
const LONGEST_ANSWER: u64 = 4 << 20;

/// From DCGM's exporter where this machine runs one, else from the nvidia-smi in the `PATH` of `environment`.
pub fn read(environment: &[(String, String)]) -> Probed<Option<GpuText>> {
    if let Some(text) = ask_exporter((Ipv4Addr::LOCALHOST, DCGM_PORT).into()) {
        return Ok(Some(text));
    }
    if !is_in_path("nvidia-smi", environment) {
        return Ok(None);
    }
    let output =
        READINGS.ask(|argv| run(&Exec { env: environment.to_vec(), ..Exec::new(argv, smi::SECONDS) }))?;
    // With one GPU lost, it may list the others and still fail. It tells of that one on either stream.
    let losses = output.stderr.lines().filter(|line| tells_of_a_lost_gpu(line) || tells_of_no_gpu(line));
    let text = Vec::from_iter(output.stdout.lines().chain(losses)).join("\n");
    if output.succeeded()
        || text.lines().any(|line| READINGS.row(line).is_some())
        || tells_of_no_gpu(&text)
        || tells_of_a_lost_gpu(&text)
    {
        Ok(Some(GpuText::Smi(text)))
    } else {
        Err(format!("nvidia-smi failed: {}", output.complaint()))
    }
}

/// `None` unless DCGM's exporter answers there, whole and in time.
pub fn ask_exporter(address: SocketAddr) -> Option<GpuText> {
    let config = ureq::Agent::config_builder().proxy(None).max_redirects(0);
    let config =
        config.timeout_connect(Some(CONNECT_LIMIT)).timeout_global(Some(CONNECT_LIMIT + ANSWER_LIMIT));
    let answer = config.build().new_agent().get(format!("http://{address}/metrics")).call();
    let body = answer.ok().filter(|answer| answer.status() == 200)?.into_body().into_with_config();
    let body = body.limit(LONGEST_ANSWER).read_to_vec().ok()?;
    let body = String::from_utf8_lossy(&body);
    let lines: Vec<_> = body.lines().filter(|line| line.starts_with("DCGM_FI_")).collect();
    (!lines.is_empty()).then(|| GpuText::Dcgm(lines.join("\n")))
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, Write},
        net::TcpListener,
        thread,
    };

    use super::*;

    fn asked_of(answer: String) -> Option<GpuText> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            std::io::BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            let _ = stream.write_all(answer.as_bytes());
        });
        ask_exporter(address)
    }

    #[test]
    fn only_dcgms_exporter_is_taken_for_it() {
        let line = "DCGM_FI_DEV_GPU_UTIL{gpu=\"0\"} 7";
        let found = asked_of(format!("HTTP/1.0 200 OK\r\n\r\n# HELP a\n{line}\n"));
        assert_eq!(found, Some(GpuText::Dcgm(line.to_owned())));
        assert_eq!(asked_of("HTTP/1.0 200 OK\r\n\r\nnode_load1 1\n".to_owned()), None);
        assert_eq!(asked_of(format!("HTTP/1.0 500 No\r\n\r\n{line}\n")), None);
        assert_eq!(asked_of(format!("HTTP/1.0 200 OK\r\n\r\n{}", format!("{line}\n").repeat(200_000))), None);
    }
}
