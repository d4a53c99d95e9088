//! What the command line asks for, done to a new session in the same way for every interface.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::bail;
use lanedb::tracer::Arguments;
use lanedb::{Result, Session};

use crate::cli::{Cli, Step, Tool};
use crate::demo::Demo;

pub struct Startup {
    pub program: Option<PathBuf>,
    arguments: Vec<OsString>,
    process: Option<String>,
    demo: Option<Demo>,
    early_commands: Vec<String>,
    steps: Vec<Step>,
    /// Whether settings and saved state are left alone.
    pub is_pristine: bool,
    pub is_quiet: bool,
}

impl Startup {
    pub fn new(cli: &Cli) -> anyhow::Result<Self> {
        let second = cli.core_or_pid.as_ref().map(|word| word.to_string_lossy().into_owned());
        if let Some(word) = second.as_ref().filter(|word| word.parse::<u32>().is_err()) {
            bail!("{word} is not a process id; to pass arguments to the program, use --args");
        }
        Ok(Self {
            program: cli.program.clone(),
            arguments: cli.arguments.clone(),
            process: cli.pid.clone().or(second),
            demo: matches!(cli.tool, Some(Tool::Demo)).then(Demo::unpack).transpose()?,
            early_commands: cli.session.iex.clone(),
            steps: cli.steps.clone(),
            is_pristine: cli.session.nx || cli.session.batch,
            is_quiet: cli.session.quiet,
        })
    }

    /// Opens the program and runs the commands. Returns whether all of those worked. Fails if
    /// there is nothing to debug.
    pub fn apply(&self, session: &mut Session) -> Result<bool> {
        let worked =
            self.early_commands.iter().fold(true, |worked, line| session.execute(line) & worked);
        self.open(session)?;
        Ok(self.run_commands(session) & worked)
    }

    fn open(&self, session: &mut Session) -> Result<()> {
        if !self.arguments.is_empty() {
            session.launch.arguments = Arguments::Exact(self.arguments.clone());
        }
        if let Some(demo) = &self.demo {
            demo.open(session)?;
            // A script that starts the program itself wants it unstarted.
            let starts = |step: &Step| matches!(step, Step::Line(line) if ["r", "run", "start", "starti"].contains(&line.trim()));
            return if self.steps.iter().any(starts) {
                Ok(())
            } else {
                session.execute_or_fail("run")
            };
        }
        let opened = self.program.as_ref().map_or(Ok(()), |program| session.open_program(program));
        match &self.process {
            // The process has its program, even if the file has been deleted.
            Some(process) => session.execute_or_fail(&format!("attach {process}")),
            None => opened,
        }
    }

    fn run_commands(&self, session: &mut Session) -> bool {
        let mut run = |step: &Step| match step {
            Step::Line(line) => session.execute(line),
            Step::File(path) => session.execute_script(path),
        };
        self.steps.iter().fold(true, |worked, step| run(step) & worked)
    }
}
