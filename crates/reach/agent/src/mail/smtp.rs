//! The client's side of SMTP, for a relay that asks for no password.

use std::{
    fmt,
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpStream},
    time::Duration,
};

use protocol::mail::Mail;

use super::{Message, message::without_controls, tls};
use crate::host;

/// There TLS starts before the greeting.
const TLS_PORT: u16 = 465;
const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_REPLY: u64 = 64 << 10;

trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

#[derive(Debug, Clone, PartialEq)]
struct Reply {
    code: u16,
    lines: Vec<String>,
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:.300}", self.code, without_controls(&self.lines.join(" ")))
    }
}

/// The relay has not taken a message for this recipient.
#[derive(Debug, Clone, PartialEq)]
pub struct Refusal {
    pub recipient: String,
    pub reply: String,
    pub is_temporary: bool,
}

/// An error of any method says why the relay takes no mail at all, and ends the session.
pub struct Session<'a> {
    mail: &'a Mail,
    stream: BufReader<Box<dyn Stream>>,
}

impl<'a> Session<'a> {
    /// With TLS if the relay offers it. `patience` is for each answer.
    pub fn open(mail: &'a Mail, patience: Duration) -> Result<Self, String> {
        let socket = connect(mail, patience)?;
        let secured = || {
            let stream = tls::wrap(socket.try_clone().map_err(broken)?, &mail.host)?;
            Ok::<_, String>(Self::over(mail, stream))
        };
        if mail.port == TLS_PORT {
            let mut session = secured()?;
            return session.start().map(|_| session);
        }
        let mut plain = Self::over(mail, socket.try_clone().map_err(broken)?);
        let offers_tls = plain.start()?.lines.iter().any(|line| line.eq_ignore_ascii_case("STARTTLS"));
        if !offers_tls || plain.ask("STARTTLS")?.code != 220 {
            return Ok(plain);
        }
        let mut session = secured()?;
        match session.introduce() {
            Ok(_) => Ok(session),
            // An old relay may offer only versions of TLS that we lack.
            Err(_) => {
                let mut plain = Self::over(mail, connect(mail, patience)?);
                plain.start().map(|_| plain)
            }
        }
    }

    fn over(mail: &'a Mail, stream: impl Stream + 'static) -> Self {
        Self { mail, stream: BufReader::new(Box::new(stream)) }
    }

    fn start(&mut self) -> Result<Reply, String> {
        accepted(read_reply(&mut self.stream)?)?;
        self.introduce()
    }

    fn introduce(&mut self) -> Result<Reply, String> {
        let name = host::hostname().map_err(|error| error.to_string())?;
        // Many relays insist on a name with a domain.
        let name = if name.contains('.') { name } else { format!("{name}.{}", self.mail.domain) };
        accepted(self.ask(&format!("EHLO {name}"))?)
    }

    fn ask(&mut self, command: &str) -> Result<Reply, String> {
        let stream = self.stream.get_mut();
        stream
            .write_all(format!("{command}\r\n").as_bytes())
            .and_then(|()| stream.flush())
            .map_err(broken)?;
        read_reply(&mut self.stream)
    }

    fn begin(&mut self) -> Result<Reply, String> {
        self.ask(&format!("MAIL FROM:<{}>", self.mail.sender)).and_then(accepted)
    }

    pub fn try_sender(&mut self) -> Result<(), String> {
        self.begin().map(|_| self.quit())
    }

    pub fn quit(&mut self) {
        let _ = self.ask("QUIT");
    }

    /// All recipients but those of the refusals have got it.
    pub fn send(&mut self, message: &Message) -> Result<Vec<Refusal>, String> {
        let refusal = |recipient: &String, reply: &Reply| Refusal {
            recipient: recipient.clone(),
            reply: reply.to_string(),
            is_temporary: reply.code < 500,
        };
        self.begin()?;
        let (mut taken, mut refusals) = (Vec::new(), Vec::new());
        for recipient in &message.to {
            match self.ask(&format!("RCPT TO:<{recipient}>"))? {
                Reply { code: 200..300, .. } => taken.push(recipient),
                reply => refusals.push(refusal(recipient, &reply)),
            }
        }
        if !taken.is_empty() {
            let mut reply = self.ask("DATA")?;
            if reply.code == 354 {
                // A dot alone ends the text, so one at the start of a line is doubled.
                reply = self.ask(&(message.text(self.mail).replace("\r\n.", "\r\n..") + "."))?;
                if reply.code == 250 {
                    return Ok(refusals);
                }
            }
            refusals.extend(taken.into_iter().map(|recipient| refusal(recipient, &reply)));
        }
        // If this fails, so does the next message.
        let _ = self.ask("RSET");
        Ok(refusals)
    }
}

fn connect(mail: &Mail, patience: Duration) -> Result<TcpStream, String> {
    let mut failure = format!("the name {} does not resolve", mail.host);
    for address in host::addresses_of(&mail.host).map_err(|error| format!("cannot run getent: {error}"))? {
        match TcpStream::connect_timeout(&SocketAddr::new(address, mail.port), CONNECT_PATIENCE) {
            Ok(socket) => {
                socket
                    .set_read_timeout(Some(patience))
                    .and(socket.set_write_timeout(Some(patience)))
                    .map_err(broken)?;
                return Ok(socket);
            }
            Err(error) => failure = format!("cannot connect to {address}: {error}"),
        }
    }
    Err(failure)
}

fn broken(error: io::Error) -> String {
    match error.kind() {
        io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => "it does not answer".to_owned(),
        _ => format!("the connection broke: {error}"),
    }
}

fn accepted(reply: Reply) -> Result<Reply, String> {
    if (200..300).contains(&reply.code) { Ok(reply) } else { Err(format!("it answers {reply}")) }
}

fn read_reply(stream: &mut impl BufRead) -> Result<Reply, String> {
    let (mut stream, mut lines) = (stream.take(LONGEST_REPLY), Vec::new());
    loop {
        let mut bytes = Vec::new();
        stream.read_until(b'\n', &mut bytes).map_err(broken)?;
        if !bytes.ends_with(b"\n") {
            return Err("it stopped before the end of its answer".to_owned());
        }
        let line = String::from_utf8_lossy(&bytes);
        let (code, rest) = line.trim_end().split_at_checked(3).unwrap_or_default();
        let code =
            code.parse().map_err(|_| format!("it is no mail server: {:.80}", without_controls(&line)))?;
        lines.push(rest.get(1..).unwrap_or_default().to_owned());
        if !rest.starts_with('-') {
            return Ok(Reply { code, lines });
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_reply_has_all_of_its_lines_and_no_more() {
        let mut stream = &b"250-mail\r\n250 STARTTLS\r\n221\r\nSSH-2.0\r\n"[..];
        assert_eq!(read_reply(&mut stream).unwrap().to_string(), "250 mail STARTTLS");
        assert_eq!(read_reply(&mut stream).unwrap().code, 221);
        assert!(read_reply(&mut stream).unwrap_err().starts_with("it is no mail server"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_answer_is_safe_to_print(text in "(250|5|-| |é|\r|\n|\u{1b}){0,12}") {
            let said = read_reply(&mut text.as_bytes()).map_or_else(|why| why, |reply| reply.to_string());
            prop_assert!(!said.contains(char::is_control));
        }
    }
}
