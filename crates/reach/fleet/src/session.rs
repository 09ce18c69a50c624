//! The conversation with one agent. A task keeps it alive between requests.

use std::{sync::Arc, time::Duration};

use nodeset::NodeName;
use protocol::{
    logging::RequestLog,
    wire::{Call, FRAME_PREFIX, Frame, PULSE, Request},
};
use serde_json::Value;
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, MissedTickBehavior, interval},
};

use crate::{
    Shared, SimulatedAgent,
    fault::Fault,
    link::{Heard, Link},
};

type Answer = oneshot::Sender<Result<Value, Fault>>;

pub struct Question {
    request: Request,
    limit: Duration,
    answer: Answer,
}

pub enum Session {
    Ssh(mpsc::UnboundedSender<Question>),
    Simulated(Box<dyn SimulatedAgent>),
}

impl Session {
    pub fn start(link: Link, shared: Arc<Shared>) -> Self {
        let (sender, mut questions) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            let mut open = None;
            let Err(fault) = converse(link, &shared, &mut questions, &mut open).await else { return };
            // Every later question gets the first cause.
            if let Some(answer) = open {
                let _ = answer.send(Err(fault.clone()));
            }
            while let Some(question) = questions.recv().await {
                let _ = question.answer.send(Err(fault.clone()));
            }
        });
        Self::Ssh(sender)
    }

    pub async fn ask<C: Call>(&self, node: &NodeName, call: C) -> Result<C::Reply, Fault> {
        let (limit, request) = (call.limit(), call.into());
        let log = RequestLog::begin(node.as_str(), &request);
        let reply = self.exchange(request, limit).await;
        let reply = reply.and_then(|reply| serde_json::from_value(reply).map_err(garbled));
        log.end(&reply);
        reply
    }

    async fn exchange(&self, request: Request, limit: Duration) -> Result<Value, Fault> {
        let questions = match self {
            Self::Ssh(questions) => questions,
            Self::Simulated(agent) => return agent.answer(request),
        };
        let (answer, answered) = oneshot::channel();
        questions.send(Question { limit, request, answer }).map_err(|_| Fault::NotConnected)?;
        answered.await.map_err(|_| Fault::NotConnected)?
    }
}

fn garbled(error: serde_json::Error) -> Fault {
    Fault::Ended(format!("a message was garbled: {error}"))
}

async fn send(link: &mut Link, request: &Request) -> Result<(), Fault> {
    let mut line = serde_json::to_vec(request).map_err(garbled)?;
    line.push(b'\n');
    if let Request::Piece(piece) = request {
        activity::detail(format_args!(
            "{}:   request: {} bytes",
            link.target.name,
            line.len() + piece.length
        ));
        link.say(&line).await?;
        return link.say(&piece.bytes).await;
    }
    if !matches!(request, Request::Pulse) {
        activity::detail(format_args!("{}:   request: {} bytes", link.target.name, line.len()));
    }
    link.say(&line).await
}

async fn converse(
    mut link: Link,
    shared: &Shared,
    questions: &mut mpsc::UnboundedReceiver<Question>,
    open: &mut Option<Answer>,
) -> Result<(), Fault> {
    let mut pulse = interval(PULSE);
    pulse.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // Silence is counted in our own pulses, so a pause of this process is not blamed on the node.
    let (mut silence, mut asked, mut limit) = (Duration::ZERO, Instant::now(), Duration::ZERO);
    // A request that is one command is logged as that request.
    let mut is_command = false;
    loop {
        tokio::select! {
            heard = link.hear() => {
                let line = match heard {
                    Heard::Line(line) => line,
                    Heard::PasswordPrompt => continue,
                    Heard::End => return Err(link.cause_of_end().await),
                };
                let Some(frame) = line.strip_prefix(FRAME_PREFIX.as_bytes()) else { continue };
                silence = Duration::ZERO;
                match serde_json::from_slice(frame).map_err(garbled)? {
                    Frame::Ready | Frame::Pulse => {}
                    Frame::Note(text) => shared.operator.note(&link.target.name, &text),
                    Frame::Ran(_) if is_command => {}
                    Frame::Ran(command) => command.write(link.target.name.as_str()),
                    Frame::Reply(reply) => {
                        activity::detail(format_args!("{}:   reply: {} bytes", link.target.name, frame.len()));
                        drop(open.take().map(|answer| answer.send(reply.map_err(Fault::Agent))));
                    }
                }
            }
            question = questions.recv(), if open.is_none() => {
                let Some(question) = question else { return Ok(()) };
                (*open, asked, limit) = (Some(question.answer), Instant::now(), question.limit);
                is_command = question.request.command().is_some();
                send(&mut link, &question.request).await?;
            }
            _ = pulse.tick() => {
                silence += PULSE;
                if silence > link.patience() + PULSE {
                    return Err(link.hangs("no sign of life"));
                }
                if open.is_some() && asked.elapsed() > limit {
                    return Err(Fault::Hangs { what: "a step has not finished", seconds: limit.as_secs() });
                }
                send(&mut link, &Request::Pulse).await?;
            }
        }
    }
}
