//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use lanedb::command::Command;
use lanedb::diagnose::FloatCatch;
use lanedb_arch::emulator::Cpu;

const EXAMPLES: &str = "Examples:
  lanedb demo                              see a gather crash explained
  lanedb --args ./solver input.dat         debug a program; press r to run it
  lanedb --batch -ex run -ex bt ./solver   run it, explain the crash and exit";

/// Long options that gdb also takes with one dash.
#[rustfmt::skip]
const ONE_DASH: [&str; 13] = [
    "ex", "iex", "batch", "nx", "nh", "tui", "pid", "core", "args", "quiet", "command", "help", "version",
];
/// An editor that only knows how to start gdb gets `lanedb dap` with these.
const GDB_AS_ADAPTER: [&str; 2] = ["-i=dap", "--interpreter=dap"];

/// A debugger for vector code that says which lane is guilty and why.
#[derive(Parser)]
#[command(name = "lanedb", version, before_help = EXAMPLES, args_conflicts_with_subcommands = false)]
#[command(disable_help_subcommand = true, args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub tool: Option<Tool>,

    /// The program to debug
    pub program: Option<PathBuf>,

    /// A core file of it, or the id of a process that runs it
    #[arg(value_name = "CORE | PID")]
    pub core_or_pid: Option<PathBuf>,

    /// The program's arguments
    #[arg(last = true)]
    pub arguments: Vec<OsString>,

    /// Give everything after the program to it as arguments
    #[arg(long)]
    args: bool,

    /// Attach to the process with this id or name; without one, the panes offer a list
    #[arg(short, long, value_name = "PID", num_args = 0..=1, default_missing_value = "")]
    pub pid: Option<String>,

    /// Examine this core file; the program is found from it unless it is named
    #[arg(short, long, conflicts_with_all = ["pid", "core_or_pid"])]
    pub core: Option<PathBuf>,

    /// Print the script that completes lanedb's arguments in this shell
    #[arg(long, value_name = "SHELL")]
    pub completions: Option<clap_complete::Shell>,

    /// Print the man page
    #[arg(long)]
    pub man_page: bool,

    #[command(flatten)]
    pub session: SessionOptions,

    /// `-ex` and `-x`, in the order given.
    #[arg(skip)]
    pub steps: Vec<StartupCommand>,
}

#[derive(Args)]
pub struct SessionOptions {
    /// Run the commands and exit: with 0 if all worked, else 1
    #[arg(long, global = true)]
    pub batch: bool,

    /// Print one JSON object for each command; the program's output goes to standard error
    #[arg(long, global = true)]
    pub json: bool,

    /// Run a command (also -ex)
    #[arg(
        long,
        alias = "eval-command",
        value_name = "COMMAND",
        global = true,
        allow_hyphen_values = true
    )]
    ex: Vec<String>,

    /// Run a command before the program is loaded (also -iex)
    #[arg(long, value_name = "COMMAND", global = true, allow_hyphen_values = true)]
    pub iex: Vec<String>,

    /// Run the commands in a file
    #[arg(short = 'x', long, value_name = "FILE", global = true)]
    command: Vec<PathBuf>,

    /// Run the program as on this CPU, by gcc's name for it; by default the richest, with AVX-512
    #[arg(long, value_name = "CPU", global = true, num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "on", value_parser = |word: &str| Cpu::choose(word).map(Emulation))]
    pub emulate: Option<Emulation>,

    /// Use a line prompt instead of the panes
    #[arg(long, global = true, overrides_with = "tui")]
    pub no_tui: bool,

    /// Use the panes, as is the default in a terminal
    #[arg(long, global = true)]
    tui: bool,

    /// Read no settings or saved state, and save none (also -nx)
    #[arg(short = 'n', long, alias = "nh", global = true)]
    pub nx: bool,

    /// Print no greeting
    #[arg(short, long, alias = "silent", global = true)]
    pub quiet: bool,
}

#[derive(Subcommand)]
pub enum Tool {
    /// Open a built-in program at its gather crash
    Demo,
    /// Run a program unattended, and explain a fatal fault on standard error
    Run(RunOptions),
    /// Serve an editor: the Debug Adapter Protocol on standard input and output
    Dap {
        /// What an editor is asked to run in its terminal: it passes that to the adapter at SOCKET
        #[arg(long, value_name = "SOCKET", hide = true)]
        lend_terminal: Option<PathBuf>,
    },
    /// List the code in a file, accounting for every byte
    Disasm(crate::disasm::Options),
    /// Group many reports or cores by crash site
    Triage {
        /// Reports, cores, or folders of them
        #[arg(value_name = "DIR | CORE", required = true)]
        paths: Vec<PathBuf>,
    },
    /// Print every thread's stack, equal ones merged, freezing the process only briefly
    Stacks {
        /// The id or name of the process
        #[arg(value_name = "PID")]
        process: String,
    },
}

#[derive(Args)]
pub struct RunOptions {
    /// Store each report as a file in this folder, for `lanedb triage`
    #[arg(long, value_name = "DIR")]
    pub report: Option<PathBuf>,

    /// List each access that leaves its buffer (overrun), or instruction that makes a NaN (nan) or
    /// raises exceptions (fp, or divide,overflow,…); also together, as overrun,nan
    #[arg(long, value_name = "KIND", value_parser = Catches::parse)]
    pub catch: Vec<Catches>,

    /// Catch nothing in the functions, files and libraries that this file lists
    #[arg(long, value_name = "FILE", requires = "catch")]
    pub suppress: Vec<PathBuf>,

    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, last = true)]
    pub words: Vec<OsString>,
}

/// `--emulate=off` has no CPU.
#[derive(Clone, Copy)]
pub struct Emulation(pub Option<Cpu>);

/// A command to run at the start.
#[derive(Clone)]
pub enum StartupCommand {
    Line(String),
    File(PathBuf),
}

impl Cli {
    /// Parses the arguments, or exits with status 2.
    pub fn from_command_line() -> Self {
        let command = Self::command_for_users();
        let words = in_clap_spelling(&command, std::env::args_os());
        let matches = command.get_matches_from(words);
        let mut cli = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        cli.steps = cli.session.steps(&matches);
        // `lanedb -- PROGRAM ARG`, as `lanedb run` takes it.
        if cli.program.is_none() && cli.core.is_none() && !cli.arguments.is_empty() {
            cli.program = Some(cli.arguments.remove(0).into());
        }
        if let Some(message) = cli.unused_commands() {
            Self::command().error(clap::error::ErrorKind::ArgumentConflict, message).exit();
        }
        cli
    }

    /// Every tool accepts the options of a session, and its help lists those that it uses.
    fn command_for_users() -> clap::Command {
        let command = Self::command();
        let shared: Vec<_> =
            command.get_arguments().filter(|it| it.is_global_set()).cloned().collect();
        command.mut_subcommands(|tool| {
            let used: &[&str] = match tool.get_name() {
                "demo" => return tool,
                "run" => &["json", "iex", "emulate"],
                "dap" => &["iex", "emulate"],
                "triage" => &["json", "iex"],
                _ => &["json"],
            };
            let unused = shared.iter().filter(|option| !used.contains(&option.get_id().as_str()));
            tool.args(unused.map(|option| option.clone().hide(true)))
        })
    }

    /// The complaint about commands that a tool would not run, or only after a crash.
    fn unused_commands(&self) -> Option<String> {
        let early = &self.session.iex;
        match self.tool.as_ref()? {
            Tool::Demo => None,
            Tool::Run(_) | Tool::Triage { .. } | Tool::Dap { .. } if !self.steps.is_empty() => {
                Some("`dap`, `run` and `triage` take no -ex or -x; give settings with -iex".into())
            }
            Tool::Run(_) | Tool::Triage { .. } | Tool::Dap { .. } => {
                let unknown = early.iter().find(|line| Command::of_line(line).is_none())?;
                Some(format!("-iex {unknown:?} is not a command"))
            }
            Tool::Disasm(_) | Tool::Stacks { .. } => (self.steps.len() + early.len() > 0)
                .then(|| "`disasm` and `stacks` take no -ex, -iex or -x".into()),
        }
    }

    /// What `--completions` or `--man-page` asks for.
    pub fn generated_text(&self) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        match self.completions {
            Some(shell) => {
                clap_complete::generate(shell, &mut Self::command_for_users(), "lanedb", &mut text)
            }
            None if self.man_page => clap_mangen::Man::new(Self::command().after_help(EXAMPLES))
                .render(&mut text)
                .ok()?,
            None => return None,
        }
        Some(text)
    }
}

impl SessionOptions {
    fn steps(&self, matches: &ArgMatches) -> Vec<StartupCommand> {
        let places = |id| matches.indices_of(id).into_iter().flatten();
        let lines = places("ex").zip(self.ex.iter().cloned().map(StartupCommand::Line));
        let mut steps: Vec<_> = lines
            .chain(places("command").zip(self.command.iter().cloned().map(StartupCommand::File)))
            .collect();
        steps.sort_by_key(|step| step.0);
        steps.into_iter().map(|step| step.1).collect()
    }
}

/// Rewrites gdb's `-ex` as `--ex`, `--args PROGRAM ARG` as `PROGRAM -- ARG`, and `run PROGRAM` as
/// `run -- PROGRAM`. A tool's name goes first, or clap would drop an `-ex` before it for one after.
fn in_clap_spelling(
    command: &clap::Command,
    mut given: impl Iterator<Item = OsString>,
) -> Vec<OsString> {
    let with_value = options_with_value(command);
    let mut words: Vec<_> = given.next().into_iter().collect();
    let (mut after_args, mut has_name) = (false, false);
    while let Some(word) = given.next() {
        let text = word.to_string_lossy();
        let is_one_dash = text
            .strip_prefix('-')
            .is_some_and(|name| ONE_DASH.contains(&name.split('=').next().unwrap_or(name)));
        let spelled = if is_one_dash { format!("-{text}") } else { text.to_string() };
        if !after_args && GDB_AS_ADAPTER.contains(&&*text) {
            words.insert(1, "dap".into());
            continue;
        }
        let is_program = after_args && !text.starts_with('-');
        let is_tool = is_program && !words.iter().any(|word| word == "--args");
        words.extend(is_tool.then(|| "--".into()));
        let names_tool = !after_args && !has_name && Tool::has_subcommand(&spelled);
        has_name |= !spelled.starts_with('-');
        let place = if names_tool { 1 } else { words.len() };
        words.insert(place, if is_one_dash { spelled.clone().into() } else { word });
        after_args |= spelled == "--args" || spelled == "run";
        if with_value.contains(&spelled) {
            words.extend(given.next());
        } else if is_program || spelled == "--" {
            words.extend((is_program && !is_tool).then(|| "--".into()));
            words.extend(given.by_ref());
        }
    }
    words
}

/// Each spelling of the options that take the next word as their value.
fn options_with_value(command: &clap::Command) -> Vec<String> {
    let all =
        [command].into_iter().chain(command.get_subcommands()).flat_map(|it| it.get_arguments());
    let with_value = all.filter(|it| it.get_action().takes_values() && it.get_num_args().is_none());
    let spellings = with_value.flat_map(|it| {
        let long = it.get_long().into_iter().chain(it.get_all_aliases().unwrap_or_default());
        long.map(|name| format!("--{name}")).chain(it.get_short().map(|name| format!("-{name}")))
    });
    spellings.collect()
}

/// What one `--catch` asks for.
#[derive(Clone, Copy, Default)]
pub struct Catches {
    pub overruns: bool,
    pub exceptions: Option<FloatCatch>,
}

impl Catches {
    fn parse(text: &str) -> Result<Self, String> {
        let words = text.split([' ', ',']).filter(|word| !word.is_empty());
        let (overruns, others): (Vec<_>, Vec<_>) = words.partition(|&word| word == "overrun");
        let others: Vec<_> = others
            .iter()
            .map(|&it| if it == "fp" { "invalid,divide,overflow" } else { it })
            .collect();
        let has_exceptions = overruns.is_empty() || !others.is_empty();
        let exceptions = has_exceptions.then(|| FloatCatch::parse(&others.join(","))).transpose();
        let exceptions =
            exceptions.map_err(|cause| format!("{cause}. Other kinds are overrun, nan and fp"))?;
        Ok(Self { overruns: !overruns.is_empty(), exceptions })
    }
}
