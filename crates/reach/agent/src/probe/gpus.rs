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

pub const DCGM_PORT: u16 = 9400;
/// The columns of [`GpuText::Smi`]. The name is last, since it may hold a comma.
pub const SMI_FIELDS: &str = "index,uuid,utilization.gpu,memory.used,memory.total,temperature.gpu,power.draw,\
                              ecc.errors.uncorrected.volatile.total,name";
/// With any of these, no program on the node can use a GPU.
const SMI_FINDS_NONE: [&str; 4] = [
    "No devices were found",
    "couldn't communicate with the NVIDIA driver",
    "Driver Not Loaded",
    "Driver/library version mismatch",
];
/// They stand in place of a value. So do `N/A` and `Not Supported`, which are no fault.
const FAILURES: [&str; 4] = ["requires reset", "is lost", "Unknown Error", "ERR!"];
const CONNECT_LIMIT: Duration = Duration::from_secs(2);
const ANSWER_LIMIT: Duration = Duration::from_secs(5);
const LONGEST_ANSWER: usize = 4 << 20;
/// Without persistence mode, the driver starts each GPU first.
const SMI_SECONDS: u64 = 20;

/// From DCGM's exporter where this machine runs one, else from the nvidia-smi in the `PATH` of `environment`.
pub fn read(environment: &[(String, String)]) -> Probed<Option<GpuText>> {
    if let Some(text) = ask_exporter((Ipv4Addr::LOCALHOST, DCGM_PORT).into()) {
        return Ok(Some(text));
    }
    if !crate::probe::is_in_path("nvidia-smi", environment) {
        return Ok(None);
    }
    let argv = ["nvidia-smi", &format!("--query-gpu={SMI_FIELDS}"), "--format=csv,noheader,nounits"];
    let output = crate::probe::run(&Exec { env: environment.to_vec(), ..Exec::new(argv, SMI_SECONDS) })?;
    // With one GPU lost, it may list the others and still fail. It tells of that one on either stream.
    let losses = output.stderr.lines().filter(|line| tells_of_a_lost_gpu(line) || tells_of_no_gpu(line));
    let text = Vec::from_iter(output.stdout.lines().chain(losses)).join("\n");
    let is_a_row = |line: &str| line.split(',').count() >= SMI_FIELDS.split(',').count();
    if output.succeeded()
        || text.lines().any(is_a_row)
        || tells_of_no_gpu(&text)
        || tells_of_a_lost_gpu(&text)
    {
        Ok(Some(GpuText::Smi(text)))
    } else {
        Err(format!("nvidia-smi failed: {}", output.complaint()))
    }
}

/// Of nvidia-smi's output.
pub fn tells_of_a_lost_gpu(line: &str) -> bool {
    line.contains("Unable to determine the device handle") || line.contains("GPU is lost")
}

/// Of nvidia-smi's output.
pub fn tells_of_no_gpu(line: &str) -> bool {
    SMI_FINDS_NONE.iter().any(|words| line.contains(words))
}

/// Of a value in a row of nvidia-smi.
pub fn is_a_failure(cell: &str) -> bool {
    FAILURES.iter().any(|words| cell.contains(words))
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
