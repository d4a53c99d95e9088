//! The table of results, printed a row at a time.

use super::debuggers::Debugger::{self, Gdb, Lanedb, Lldb};
use super::measure::{Job, Sample};

type Outcome = Option<Result<Sample, String>>;

pub struct Table {
    pub filter: Option<String>,
    pub peers: Vec<Debugger>,
    pub has_failed: bool,
}

pub fn duration(seconds: f64) -> String {
    let (unit, scale) = [("s", 1.0), ("ms", 1e3), ("µs", 1e6)]
        .into_iter()
        .find(|unit| seconds * unit.1 >= 1.0)
        .unwrap_or(("ns", 1e9));
    format!("{:.*} {unit}", usize::from(seconds * scale < 100.0), seconds * scale)
}

impl Table {
    pub fn wants(&self, work: &str) -> bool {
        self.filter.as_ref().is_none_or(|word| work.contains(word))
    }

    /// `measure` gives `None` for a debugger that cannot do the work.
    pub fn row(&mut self, work: &str, measure: impl Fn(Debugger) -> Outcome) {
        if !self.wants(work) {
            return;
        }
        let outcomes = [Lanedb, Gdb, Lldb].map(|who| {
            (who == Lanedb || self.peers.contains(&who)).then(|| measure(who)).flatten()
        });
        let cell = |outcome: &Outcome| match outcome {
            Some(Ok(sample)) => {
                format!("{}, {:.0} MiB", duration(sample.seconds), sample.mebibytes)
            }
            Some(Err(cause)) => {
                eprintln!("{work}: {cause}");
                "fails".into()
            }
            None => String::new(),
        };
        let seconds = |outcome: &Outcome| Some(outcome.as_ref()?.as_ref().ok()?.seconds);
        let best = outcomes[1..].iter().filter_map(seconds).min_by(f64::total_cmp);
        let ratio = best
            .zip(seconds(&outcomes[0]))
            .map(|(peer, own)| format!("{:.*}×", usize::from(peer / own < 10.0), peer / own));
        self.has_failed |= seconds(&outcomes[0]).is_none();
        println!(
            "| {work} | {} | {} |",
            outcomes.each_ref().map(cell).join(" | "),
            ratio.unwrap_or_default()
        );
    }

    /// lanedb beside something that is no debugger.
    pub fn beside(&mut self, work: &str, own: Job, other_name: &str, other: Job) {
        if self.wants(work) {
            let (own, other) = (own.median().unwrap().seconds, other.median().unwrap().seconds);
            println!(
                "| {work} | {} | {other_name}: {} | | {:.2}× |",
                duration(own),
                duration(other),
                other / own
            );
        }
    }
}
