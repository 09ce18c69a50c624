//! Figures that were saved, to be compared with later ones.

use checks::bench::{Figure, below_baseline};
use protocol::stored::{self, Unreadable};
use serde::{Deserialize, Serialize};

use super::Outcome;

const VERSION: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Baseline {
    /// `net`, `mpi`, `rdma` or `scale`.
    pub bench: String,
    pub cluster: String,
    /// Seconds since 1970.
    pub saved: i64,
    pub figures: Vec<Figure>,
}

impl Baseline {
    pub fn of<R>(bench: &str, cluster: &str, outcome: &Outcome<R>) -> Self {
        let (saved, figures) = (jiff::Timestamp::now().as_second(), outcome.figures.clone());
        Self { bench: bench.to_owned(), cluster: cluster.to_owned(), saved, figures }
    }

    pub fn decode(text: &str) -> Result<Self, Unreadable> {
        stored::decode(VERSION, text.as_bytes())
    }

    pub fn encode(&self) -> std::io::Result<Vec<u8>> {
        Ok(stored::encode(VERSION, self)?)
    }

    /// Adds the comparison, and its findings.
    pub fn judge<R>(&self, outcome: &mut Outcome<R>) {
        let compared = below_baseline::compare(&outcome.figures, &self.figures);
        below_baseline::check(&compared, &mut outcome.report.findings);
        let (all, new) = (outcome.figures.len(), outcome.figures.len() - compared.len());
        if new > 0 {
            let reason = format!("the baseline lacks {new} of these {all} figures");
            outcome.report.skipped.push(below_baseline::RULE.skipped(reason));
        }
        outcome.comparison = Some(compared);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_format_still_opens() {
        let baseline = Baseline::decode(include_str!("../tests/formats/baseline-1.json")).unwrap();
        assert_eq!((baseline.bench.as_str(), baseline.figures[0].value), ("net", 117.5e6));
    }
}
