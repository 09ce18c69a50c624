//! The state of a node's GPUs, as NVIDIA's tools print it.

use std::{
    io::{Read, Write},
    net::{Ipv4Addr, SocketAddr, TcpStream},
    time::{Duration, Instant},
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
const LONGEST_ANSWER: usize = 4 << 20;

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
    let mut stream = TcpStream::connect_timeout(&address, CONNECT_LIMIT).ok()?;
    // In HTTP/1.0 the answer is not chunked, and ends with the connection.
    stream.write_all(format!("GET /metrics HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes()).ok()?;
    let (deadline, mut answer, mut chunk) = (Instant::now() + ANSWER_LIMIT, Vec::new(), [0; 16 << 10]);
    loop {
        stream.set_read_timeout(Some(deadline.checked_duration_since(Instant::now())?)).ok()?;
        match stream.read(&mut chunk).ok()? {
            0 => break,
            _ if answer.len() > LONGEST_ANSWER => return None,
            length => answer.extend(&chunk[..length]),
        }
    }
    let answer = String::from_utf8_lossy(&answer);
    let (head, body) = answer.split_once("\r\n\r\n")?;
    let lines: Vec<_> = body.lines().filter(|line| line.starts_with("DCGM_FI_")).collect();
    (head.split(' ').nth(1) == Some("200") && !lines.is_empty()).then(|| GpuText::Dcgm(lines.join("\n")))
}

#[cfg(test)]
mod tests {
    use std::{io::BufRead, net::TcpListener, thread};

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
