//! Mail on its way to the site's relay.

mod message;
mod smtp;
mod spool;
mod tls;

use std::{path::Path, time::Duration};

use protocol::mail::{Mail, MailEvidence, SPOOL};

pub use self::{
    message::Message,
    smtp::{Refusal, Session},
    spool::forward,
};

const PROBE_PATIENCE: Duration = Duration::from_secs(8);

/// For `check`. The relay is asked whether it takes mail from our sender, and gets none.
pub(crate) fn examine(mail: &Mail) -> MailEvidence {
    let relay = Session::open(mail, PROBE_PATIENCE).and_then(|mut session| session.try_sender());
    spool::evidence(Path::new(SPOOL), relay)
}
