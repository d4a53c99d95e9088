//! Running one contender on one piece of work: its answer is checked, and its time and memory kept.

use std::io::{Read, Seek};
use std::process::{Command, Stdio};
use std::time::Instant;

const MOST_RUNS: usize = 7;
/// Slow contenders get fewer runs, but three at least.
const SECONDS_FOR_RUNS: f64 = 3.0;

#[derive(Clone, Copy)]
pub struct Sample {
    pub seconds: f64,
    /// Of the contender, or of the largest child that it has waited for.
    pub mebibytes: f64,
}

/// A command line, and text that its output must have.
#[derive(Clone)]
pub struct Job {
    pub words: Vec<String>,
    pub expected: String,
}

impl Job {
    pub fn once(&self) -> Result<Sample, String> {
        let mut output = tempfile::tempfile().unwrap();
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).env_remove("DEBUGINFOD_URLS").stdin(Stdio::null());
        command.stdout(output.try_clone().unwrap()).stderr(output.try_clone().unwrap());
        let started = Instant::now();
        let child = command.spawn().map_err(|cause| cause.to_string())?.id();
        // SAFETY: rusage is plain numbers, and wait4 fills only the two values that it is given.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::wait4(child as i32, &mut 0, 0, &mut usage);
            usage
        };
        let seconds = started.elapsed().as_secs_f64();
        let mut text = Vec::new();
        output.rewind().and_then(|()| output.read_to_end(&mut text)).unwrap();
        match String::from_utf8_lossy(&text) {
            text if text.contains(&self.expected) => {
                Ok(Sample { seconds, mebibytes: usage.ru_maxrss as f64 / 1024.0 })
            }
            text => Err(format!(
                "no {:?} in: {}",
                self.expected,
                text.lines().next_back().unwrap_or_default()
            )),
        }
    }

    pub fn median(&self) -> Result<Sample, String> {
        median(|| self.once())
    }
}

pub fn median(mut take: impl FnMut() -> Result<Sample, String>) -> Result<Sample, String> {
    let (mut samples, started) = (Vec::new(), Instant::now());
    while samples.len() < 3
        || samples.len() < MOST_RUNS && started.elapsed().as_secs_f64() < SECONDS_FOR_RUNS
    {
        samples.push(take()?);
    }
    samples.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    Ok(samples[samples.len() / 2])
}

/// The seconds that each of `count` units takes, without the time to start.
pub fn per_unit(count: u64, job: impl Fn(u64) -> Job) -> Result<Sample, String> {
    let (start, whole) = (job(1).median()?, job(count + 1).median()?);
    Ok(Sample { seconds: (whole.seconds - start.seconds) / count as f64, ..whole })
}
