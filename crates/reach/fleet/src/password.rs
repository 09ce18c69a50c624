//! The sudo password: asked for once, and tried with care.

use std::sync::Arc;

use nodeset::NodeName;
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::{Fault, Operator};

/// One node may have another password. More refusals mean a typing error, and a directory locks accounts over those.
const REFUSALS_BEFORE_GIVING_UP: u32 = 2;

#[derive(Default)]
struct Knowledge {
    answer: Option<Result<String, String>>,
    accepted: bool,
    refusals: u32,
}

#[derive(Default)]
pub struct Password(Arc<Mutex<Knowledge>>);

/// Until some node has accepted the password, only one tries it at a time.
pub struct Attempt(Option<OwnedMutexGuard<Knowledge>>);

impl Password {
    pub async fn for_node(
        &self,
        node: &NodeName,
        operator: &Arc<dyn Operator>,
    ) -> Result<(String, Attempt), Fault> {
        let mut known = self.0.clone().lock_owned().await;
        if known.refusals >= REFUSALS_BEFORE_GIVING_UP {
            return Err(Fault::WrongPassword);
        }
        let answer = match known.answer.clone() {
            Some(answer) => answer,
            None => {
                let (node, operator) = (node.clone(), operator.clone());
                let asking = tokio::task::spawn_blocking(move || operator.sudo_password(&node));
                known.answer.insert(asking.await.unwrap_or_else(|error| Err(error.to_string()))).clone()
            }
        };
        Ok((answer.map_err(Fault::NoPassword)?, Attempt((!known.accepted).then_some(known))))
    }
}

impl Attempt {
    pub fn conclude(self, accepted: bool) {
        if let Some(mut known) = self.0 {
            known.accepted = accepted;
            known.refusals += u32::from(!accepted);
        }
    }
}
