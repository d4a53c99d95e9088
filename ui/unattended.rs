//! `lanedb run`. Standard output belongs to the program, so all that is said goes to standard error.

use std::cell::RefCell;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::rc::Rc;

use anyhow::Context;
use lanedb::debugger::IgnoredSite;
use lanedb::diagnose::FloatCatch;
use lanedb::report::{self, CaughtSites, Kind, RankBarrier, Report};
use lanedb::target::{Instrumentation, Launch};
use lanedb::tracer::{Death, Incident, Verdict, supervise};
use lanedb::{Debugger, Interpreter, Interrupter, Output};
use nix::unistd::{AccessFlags, access};

use crate::cli::{RunOptions, SessionOptions};
use crate::console::complain;
use crate::{json, text};

/// The status when lanedb itself fails, as with `env` and `timeout`.
const OWN_FAILURE: u8 = 125;

/// The status of a program that has succeeded in spite of an overrun.
const OVERRUN: u8 = 1;

pub fn run(options: &RunOptions, session: &SessionOptions) -> ExitCode {
    supervised(options, session)
        .inspect_err(crate::console::complain_of)
        .unwrap_or(OWN_FAILURE)
        .into()
}

/// Returns the exit status.
fn supervised(options: &RunOptions, session: &SessionOptions) -> anyhow::Result<u8> {
    let folder = options.report.as_deref().map(prepare).transpose()?;
    let reporter = Reporter { folder, options: session };
    let ignored = options.suppress.iter().map(|file| IgnoredSite::read_all(file));
    let ignored = ignored.collect::<Result<Vec<_>, _>>()?.concat();
    let mut sites = CaughtSites::new(|| {
        let mut debugger = quiet_debugger(session).0;
        debugger.breakpoints.ignored_sites.extend_from_slice(&ignored);
        debugger
    });
    let catch = options.catch.iter().filter_map(|it| it.exceptions).reduce(FloatCatch::with);
    let Launch { instrumentation: configured, sysroot, .. } =
        quiet_debugger(session).0.launch.clone();
    let instrumentation = Instrumentation {
        catches_overruns: options.catch.iter().any(|it| it.overruns),
        cpu: session.emulate.map_or(configured.cpu, |it| it.0),
    };
    let mut handle = |incident| {
        match incident {
            Incident::FloatTrap(scene) => _ = catch.map(|it| sites.count_exception(*scene, it)),
            Incident::Overrun(scene, violation) => {
                return sites.count_overrun(*scene, violation).unwrap_or_default();
            }
            Incident::NewCode => sites.forget_addresses(),
            Incident::Repeats { tag, count } => sites.add_repeats(tag, count),
            Incident::Warning(text) => complain(&format!("warning: {text}")),
            Incident::Death(death) => return reporter.explain(*death),
        }
        Verdict::Noted
    };
    let exceptions = catch.map(FloatCatch::exceptions).unwrap_or_default();
    // Whatever happens here, the program must get its signal and its status.
    let exit = supervise(
        &options.words,
        exceptions,
        instrumentation,
        sysroot.as_deref(),
        &mut |incident| {
            catch_unwind(AssertUnwindSafe(|| handle(incident))).unwrap_or(Verdict::Explained)
        },
    )?;
    let reports = sites.into_reports();
    reporter.publish_caught(&reports);
    let has_overrun = reports.iter().any(Report::is_overrun);
    Ok(if exit.shell_status() == 0 && has_overrun { OVERRUN } else { exit.shell_status() })
}

/// A wrong folder is better found now than at a crash hours later.
fn prepare(folder: &Path) -> anyhow::Result<PathBuf> {
    let failure = || format!("cannot write reports in {}", folder.display());
    std::fs::create_dir_all(folder).with_context(failure)?;
    access(folder, AccessFlags::W_OK | AccessFlags::X_OK).with_context(failure)?;
    Ok(folder.into())
}

/// A debugger that has been set up by the `-iex` commands, and the warnings and errors that it gives.
pub fn quiet_debugger(options: &SessionOptions) -> (Debugger, Rc<RefCell<Vec<String>>>) {
    let complaints = Rc::new(RefCell::new(Vec::new()));
    let noted = complaints.clone();
    let mut session = Interpreter::new(Interrupter::default(), move |output| match output {
        Output::Notice(text) if text.starts_with("warning:") => noted.borrow_mut().push(text),
        Output::Reply { result: Err(error), .. } => noted.borrow_mut().push(error.to_string()),
        _ => {}
    });
    for line in &options.iex {
        session.execute(line);
    }
    (session.debugger, complaints)
}

struct Reporter<'a> {
    folder: Option<PathBuf>,
    options: &'a SessionOptions,
}

impl Reporter<'_> {
    fn explain(&self, death: Death) -> Verdict {
        let barrier = self.folder.as_deref().and_then(RankBarrier::begin);
        let (mut debugger, complaints) = quiet_debugger(self.options);
        match report::report_death(&mut debugger, death) {
            Ok(None) => return Verdict::Noted,
            Ok(Some(report)) => self.publish(&report),
            Err(error) => complain(&format!("the program crashed, but {error}")),
        }
        complaints.take().iter().filter(|_| !self.options.json).for_each(|line| complain(line));
        barrier.into_iter().for_each(RankBarrier::wait_for_others);
        Verdict::Explained
    }

    fn publish_caught(&self, reports: &[Report]) {
        let barrier =
            self.folder.as_deref().filter(|_| !reports.is_empty()).and_then(RankBarrier::begin);
        reports.iter().for_each(|report| self.publish(report));
        barrier.into_iter().for_each(RankBarrier::wait_for_others);
    }

    fn publish(&self, report: &Report) {
        let line = json::line(&report.envelope());
        let saved = self.folder.as_ref().map(|folder| report::save(report, &line, folder));
        let saved = saved.and_then(|path| path.inspect_err(|it| complain(&it.to_string())).ok());
        let text = match saved {
            _ if self.options.json => line,
            _ if matches!(report.kind, Kind::Caught) => text::report::caught(report),
            Some(path) => text::report::brief(report, &path),
            None => text::report::whole(report),
        };
        // One write, so that ranks that share the stream do not mix their lines.
        let _ = std::io::stderr().write_all(text.as_bytes());
    }
}
