//! Awkward programs, and the promise that none is harmed.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::time::Duration;

use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use procfs::process::Process;

use crate::support::{Debugger, Random, Running, batch, build, invoke, wait_until};

fn stress() -> PathBuf {
    build("stress.c", "gcc -g -pthread")
}

fn patient() -> Running {
    Running::until_ready(&build("patient.c", "gcc -g -pthread"), &[])
}

fn state_of(id: u32) -> Option<char> {
    Some(Process::new(id as i32).ok()?.stat().ok()?.state)
}

fn children_of(parent: u32) -> Vec<u32> {
    let all = procfs::process::all_processes()
        .unwrap()
        .flatten()
        .filter_map(|process| process.stat().ok());
    all.filter(|stat| stat.ppid == parent as i32).map(|stat| stat.pid as u32).collect()
}

fn has_ended(id: u32) -> bool {
    matches!(state_of(id), None | Some('Z' | 'X'))
}

#[test]
fn hits_of_64_threads_are_counted_exactly() {
    batch(&stress(), &["break hit", "ignore 1 100000", "run hammer", "info breakpoints"])
        .has(&["calls=3200", "exited normally", "already hit 3200 times"])
        .exits(0);
}

#[test]
fn stepping_goes_on_under_a_storm_of_signals() {
    let mut debugger = Debugger::open(&stress());
    debugger.run("tbreak stepme");
    debugger.run("run signals 100");
    assert_eq!(debugger.run("next 200")["frame"]["function"], "stepme");
    assert_eq!(debugger.print("(long) sink"), "200");
    assert_eq!(debugger.run("stepi 700")["frame"]["function"], "stepme");
    assert_ne!(debugger.print("(long) signals"), "0");
}

#[test]
fn hits_on_a_system_call_are_counted_exactly_under_a_storm_of_signals() {
    let program = build("control/system_calls.c", "gcc -g");
    for command in ["ignore 1 100000", "commands\nsilent\ncontinue\nend"] {
        batch(&program, &["break *&at_call", command, "run", "info breakpoints"])
            .has(&["exited normally", "already hit 3000 times"]);
    }
}

#[test]
fn attaching_works_while_threads_come_and_go() {
    let program = Running::until_ready(&stress(), &["churn"]);
    for _ in 0..10 {
        invoke(["--batch", "-p", &program.id(), "-ex", "thread apply all bt"])
            .has(&["churn"])
            .exits(0);
    }
    assert_eq!(Process::new(program.child.id() as i32).unwrap().status().unwrap().tracerpid, 0);
    assert!(!has_ended(program.child.id()));
}

#[test]
fn exec_from_another_thread_is_followed() {
    batch(&stress(), &["break hit", "break after_exec", "run exec", "continue", "bt", "continue"])
        .has(&[
            "Breakpoint 1, hit",
            "executing new program",
            "Breakpoint 2, after_exec",
            "in main",
            "after_exec ran",
            "exited normally",
        ]);
}

#[test]
fn children_are_followed_and_unharmed() {
    let unharmed = "failed children: vfork=0 posix_spawn=0 fork=0";
    let count = |setting| {
        batch(&stress(), &[setting, "break hit", "ignore 1 1000", "run spawn", "info breakpoints"])
    };
    count("set follow-fork-mode both").has(&[unharmed, "already hit 50 times"]);
    count("set follow-fork-mode parent").has(&[unharmed, "already hit 30 times"]);
    count("set follow-fork-mode child").has(&["already hit 1 time"]);
    count("set follow-fork-mode child").has(&[unharmed]);
}

#[test]
fn a_stopped_process_stays_stopped() {
    let mut program = Running::until_ready(&build("threads.c", "gcc -g -pthread"), &["3"]);
    program.signal(Signal::SIGSTOP);
    let id = Pid::from_raw(program.child.id() as i32);
    assert_eq!(
        waitpid(id, Some(WaitPidFlag::WUNTRACED)),
        Ok(WaitStatus::Stopped(id, Signal::SIGSTOP))
    );
    invoke(["--batch", "-p", &program.id(), "-ex", "bt"]).has(&["main"]).exits(0);
    // A thread that has been let go runs briefly, to stop again.
    wait_until(|| state_of(program.child.id()) != Some('R'));
    assert_eq!(state_of(program.child.id()), Some('T'));
    program.signal(Signal::SIGCONT);
    program.signal(Signal::SIGUSR1);
    assert!(program.child.wait().unwrap().success());
}

fn survives(signal: Signal, is_running: bool) {
    let mut program = patient();
    let mut debugger = Debugger::attach(&program);
    for command in ["break hit", "watch watched", "thread 2", "stepi 5"] {
        debugger.run(command);
    }
    if is_running {
        debugger.0.write_line("continue");
        let tasks = || Process::new(program.child.id() as i32).unwrap().tasks().unwrap().flatten();
        wait_until(|| tasks().all(|task| task.stat().unwrap().state != 't'));
    }
    let guardians = children_of(debugger.0.child.id());
    // Waiting would close its input, which is another reason to end.
    let _input = debugger.0.child.stdin.take();
    debugger.0.signal(signal);
    assert_eq!(debugger.0.child.wait().unwrap().signal(), Some(signal as i32));
    wait_until(|| guardians.iter().all(|&guardian| has_ended(guardian)));
    // The end of its input is as good as a line, and can be given to a dead program too.
    let status = program.child.wait().unwrap();
    assert_eq!(program.read_line(), "hits=2", "{status} after {signal}, running: {is_running}");
    assert!(status.success());
}

#[test]
fn an_attached_program_outlives_lanedb() {
    for signal in [Signal::SIGTERM, Signal::SIGHUP, Signal::SIGKILL] {
        survives(signal, false);
        survives(signal, true);
    }
}

#[test]
fn an_attached_program_outlives_a_panic() {
    let mut program = patient();
    let attach = format!("attach {}", program.id());
    let engine = std::thread::spawn(move || {
        let interrupter = lanedb::Interrupter::default();
        let interrupt = interrupter.clone();
        let mut session = lanedb::Interpreter::new(interrupter, move |output| match output {
            lanedb::Output::Running => interrupt.interrupt(),
            lanedb::Output::Reply { command, .. } if command == "continue" => panic!("on purpose"),
            _ => {}
        });
        [&attach, "break hit", "watch watched", "continue"].map(|line| session.execute(line))
    });
    assert!(engine.join().is_err());
    program.write_line("go");
    assert_eq!(program.read_line(), "hits=2");
}

#[test]
fn a_launched_program_is_not_left_behind() {
    let mut debugger = Debugger::open(&stress());
    debugger.run("break main");
    let id = debugger.run("run churn")["thread"]["pid"].as_u64().unwrap() as u32;
    debugger.0.signal(Signal::SIGKILL);
    debugger.0.child.wait().unwrap();
    wait_until(|| has_ended(id));
    assert!(has_ended(id));
}

#[test]
fn ctrl_c_interrupts_and_the_program_goes_on() {
    let mut program = patient();
    let mut debugger = Debugger::attach(&program);
    debugger.0.write_line("continue");
    wait_until(|| state_of(program.child.id()) != Some('t'));
    debugger.0.signal(Signal::SIGINT);
    assert_eq!(debugger.reply()["result"]["reason"], "interrupted");
    program.write_line("go");
    assert_eq!(debugger.run("continue")["exit"]["code"], 0);
    assert_eq!(program.read_line(), "hits=2");
}

#[test]
fn stacks_merges_equal_threads() {
    let program = Running::until_ready(&build("threads.c", "gcc -g -pthread"), &["50"]);
    let tasks = || Process::new(program.child.id() as i32).unwrap().tasks().unwrap().flatten();
    wait_until(|| tasks().filter(|task| task.stat().unwrap().state == 'S').count() == 50);
    invoke(["stacks", &program.id()])
        .has(&["1 thread \"threads\"", "main", "49 threads", "park", "worker"])
        .exits(0);
    invoke(["stacks", "--json", &program.id()]).has(&["{\"count\":1,", "\n{\"count\":49,"]);
}

#[test]
fn a_refused_attach_says_why() {
    let program = patient();
    let _first = Debugger::attach(&program);
    invoke(["--batch", "-p", &program.id()])
        .has(&["already traced by process", "detach that first"])
        .exits(1);
    invoke(["--batch", "-p", "999999999"]).has(&["no such process"]).exits(1);
    invoke(["--batch", "-p", "no-such-name"]).has(&["no process of yours is named"]).exits(1);
}

#[test]
fn attaching_by_name_works_after_the_file_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let name = format!("p{}", std::process::id());
    let path = folder.path().join(&name);
    // Another process makes the copy: a file that this one has written may be busy in a fork.
    assert!(
        std::process::Command::new("cp")
            .arg(build("patient.c", "gcc -g -pthread"))
            .arg(&path)
            .status()
            .unwrap()
            .success()
    );
    let _program = Running::until_ready(&path, &[]);
    std::fs::remove_file(&path).unwrap();
    std::fs::copy(stress(), &path).unwrap();
    invoke(["--batch", "-p", &name, "-ex", "thread apply all bt"])
        .has(&["main () at patient.c"])
        .exits(0);
}

#[test]
fn attaching_works_across_mount_namespaces() {
    if !crate::support::have_tools(&["unshare", "mount"]) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let mut unshare = std::process::Command::new("unshare");
    let script = r#"mount -t tmpfs none "$0" && cp "$1" "$0/hidden" && exec "$0/hidden""#;
    unshare.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(folder.path());
    let mut program = Running::start(unshare.arg(build("patient.c", "gcc -g -pthread")));
    if program.read_line() != "ready" {
        return crate::support::report_skip("this user cannot make a mount namespace");
    }
    assert!(!folder.path().join("hidden").exists());
    invoke(["--batch", "-p", &program.id(), "-ex", "bt"]).has(&["main () at patient.c"]).exits(0);
}

#[test]
fn stacks_reaches_below_a_signals_own_stack() {
    let program = Running::until_ready(&build("control/handlers.c", "gcc -g -pthread"), &[]);
    let frames = ["in on_signal", "<signal handler called>", "in interrupted"];
    invoke(["stacks", &program.id()])
        .has(&[&frames[..], &["in main"], &frames, &["in worker"]].concat())
        .lacks("Backtrace stopped");
}

/// A measurement, for docs/attaching.md: `cargo test --release --test suite stress -- --ignored`.
#[test]
#[ignore = "it takes a minute"]
fn sigkill_seldom_meets_a_trap_in_flight() {
    const TRIES: u32 = 500;
    let (ticker, mut random) = (build("control/ticker.c", "gcc -g"), Random(1));
    for pause in [10_000, 1_000, 0] {
        let mut dies = || {
            let mut program = Running::until_ready(&ticker, &[&pause.to_string()]);
            let mut debugger = Debugger::attach(&program);
            debugger.run("break hit");
            // Otherwise the program would count the hits itself, with no trap.
            debugger.run("set compiled-conditions off");
            debugger.run("ignore 1 1000000000");
            let guardians = children_of(debugger.0.child.id());
            debugger.0.write_line("continue");
            std::thread::sleep(Duration::from_micros(10_000 + random.below(10_000) as u64));
            debugger.0.signal(Signal::SIGKILL);
            wait_until(|| guardians.iter().all(|&guardian| has_ended(guardian)));
            program.signal(Signal::SIGUSR1);
            !program.child.wait().unwrap().success()
        };
        let deaths = (0..TRIES).filter(|_| dies()).count() as u32;
        println!("a hit every {pause} µs: the program died in {deaths} of {TRIES} tries");
        assert!(pause < 10_000 || deaths < TRIES / 10);
    }
}
