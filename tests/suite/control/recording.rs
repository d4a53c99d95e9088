//! Recording, running backwards, and watchpoints that debug registers cannot serve.

use std::hash::{DefaultHasher, Hash, Hasher};

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess};
use lanedb::record::Recording;
use lanedb::signal::{Signal, SignalSet};
use lanedb::target::{Event, Launch, Resume, Target};
use lanedb::tracer::Tracer;
use lanedb::{Address, Interrupter};
use lanedb_arch::register::General;

use crate::support::*;

const PAST: &str = "control/past.c";
const WALK: &str = "control/walk.c";

/// Runs `commands` with a recording that starts at `begin`, and a breakpoint at `end`.
fn recorded(case: &str, commands: &[&str]) -> Transcript {
    let run = format!("run {case}");
    let start = ["tbreak begin", &run, "record", "break end"];
    batch(&build(PAST, "gcc -g -pthread -w"), &[&start, commands].concat())
}

fn writes_memory(instruction: &Instruction) -> bool {
    let mut factory = InstructionInfoFactory::new();
    let mut used = factory.info(instruction).used_memory().iter();
    used.any(|memory| !matches!(memory.access(), OpAccess::Read | OpAccess::CondRead))
}

/// What the forms from the decoder's tables leave out. Each fits in 16 bytes.
const BY_HAND: [&str; 17] = [
    "kxnorw %k1,%k1,%k2; vpscatterdd %zmm1,(%rdi,%zmm9,4){%k2}",
    "kmovw %k1,%k2; vscatterdpd %zmm2,(%rdi,%ymm9,2){%k2}",
    "kmovw %k1,%k2; vgatherdps (%rdi,%zmm9,4),%zmm21{%k2}",
    "vmovdqa %ymm1,%ymm8; vpgatherdd %ymm8,(%rdi,%ymm9,4),%ymm2",
    "vmovdqu64 (%rdi),%zmm1; vmovdqu64 64(%rdi),%zmm2",
    "vmovdqu64 128(%rdi),%zmm3; kmovq 200(%rdi),%k1",
    "push %rdi; lea 9(%rdi),%rsi; push $7; pop %rcx; rep movsq; pop %rdi",
    "push %rdi; push $5; pop %rcx; std; rep stosw; cld; pop %rdi",
    "push $99; pop %rax; cltd; xsave 1024(%rdi)",
    "push $-1; pop %rax; cltd; xsavec 1024(%rdi)",
    "fxsave 2048(%rdi); fnsave 512(%rdi)",
    "mov $-900,%rax; btc %rax,(%rdi)",
    "enter $32,$0; pushf; pop -8(%rbp); leave",
    "call 1f; 1: pop (%rdi)",
    "lock cmpxchg16b (%rdi)",
    "vzeroupper; fninit",
    "push %rax; pop %rax; emms",
];

/// Random instructions, each in a slot of 16 bytes. A fault's handler goes on at the next slot.
fn random_program(random: &mut Random) -> String {
    let mut forms = cpu::all_forms(random);
    forms.retain(|form| writes_memory(form) || random.below(8) == 0);
    // What these write is not known, so they end the history.
    forms.retain(|form| !matches!(form.mnemonic(), Mnemonic::Enclu | Mnemonic::Tilestored));
    let bytes = |form| format!(".byte {:?}", cpu::encode(form).unwrap()).replace(['[', ']'], "");
    let by_hand = BY_HAND.iter().cycle().take(400).map(|text| text.to_string());
    let mut slots: Vec<_> = forms.iter().map(bytes).chain(by_hand).collect();
    slots.sort_by_cached_key(|_| random.bits());
    let data: Vec<_> = (0..2048).map(|_| random.bits().to_string()).collect();
    let indices: Vec<_> = (0..16).map(|lane| (lane % 13 * 160 - 500).to_string()).collect();
    format!(
        ".data\n.align 4096\ndata: .quad {}\nstack: .fill 16384\nindices: .long {}\n\
         action: .quad skip, 0x04000004, back, 0\n\
         .text\nskip: orq $15,168(%rdx); incq 168(%rdx); ret\nback: mov $15,%eax; syscall\n\
         .globl _start\n_start: lea indices,%rsp\n.irp signal,4,7,8,11\n\
         mov $13,%eax; mov $\\signal,%edi; lea action,%rsi; xor %edx,%edx; mov $8,%r10d; syscall\n\
         .endr\nlea data+4096,%rdi\n.p2align 4\nvmovdqu indices,%ymm9\n.p2align 4\n\
         vmovdqu32 indices,%zmm9\n.p2align 4\n{}\n.p2align 4\nmov $231,%eax; syscall\n",
        data.join(","),
        indices.join(","),
        slots.join("\n.p2align 4\n")
    )
}

#[test]
fn random_instructions_are_undone_and_redone_bit_for_bit() {
    let text = random_program(&mut Random(7));
    let program = build_text("random.s", &text, "gcc -nostdlib -static -Wl,-Tdata=0x10000000");
    let tracer = Tracer::launch(&program, &Launch::default(), Interrupter::default()).unwrap();
    let (thread, mut target) = (tracer.threads()[0], Box::new(tracer) as Box<dyn Target>);
    let state = |target: &dyn Target| {
        let (mut memory, mut hasher) = (vec![0; 32 << 10], DefaultHasher::new());
        assert_eq!(target.read(thread.process, Address(0x1000_0000), &mut memory), memory.len());
        memory.hash(&mut hasher);
        // The way in which a thread was stopped shows in these, and the x87 unit points to the cache.
        let mut cpu = target.cpu_state(thread.id).unwrap();
        cpu.general[General::OrigRax] = 0;
        cpu.general[General::Eflags] &= 0xffff;
        cpu.vector.as_mut().unwrap().x87[6..24].fill(0);
        (cpu, hasher.finish())
    };
    let quiet_signals = SignalSet::from_iter(Signal::FAULTS);
    let step =
        Resume { focus: Some(thread.id), single_step: true, quiet_signals, ..Resume::default() };
    for _ in 0..2 {
        target.control().unwrap().resume(&step).unwrap();
    }
    let past = target.control().unwrap().start_recording(thread.process, 1 << 30).unwrap();
    let mut target = Recording::new(target, past, thread.id);

    // In the present, a recording reads the live process.
    let mut states = vec![state(&target)];
    while !matches!(target.control().unwrap().resume(&step).unwrap().event, Event::Edge(_)) {
        let timeline = target.timeline();
        assert_eq!(timeline.dropped, 0, "{}", timeline.start);
        states.truncate(timeline.steps as usize);
        states.push(state(&target));
    }
    assert!(states.len() > 4000);
    for back in (0..states.len()).chain((0..states.len()).rev().step_by(7)) {
        target.go_to(back as u64).unwrap();
        let expected = &states[states.len() - 1 - back];
        assert!(state(&target) == *expected, "at {:#x}", expected.0.general[General::Rip]);
    }
}

#[test]
fn any_step_can_be_gone_to() {
    let mut debugger = Debugger::open(&build(WALK, "gcc -g"));
    debugger.run("start");
    debugger.run("record");
    let places = ["echo", "stepi 5", "stepi 4"].map(|command| {
        debugger.run(command);
        debugger.print("$pc")
    });
    for (step, place) in ["begin", "5", "end"].iter().zip(places) {
        debugger.run(&format!("record goto {step}"));
        assert_eq!(debugger.print("$pc"), place, "{step}");
    }
    assert_eq!(debugger.attempt("record goto 10")["error"], "the recording has only 9 steps");
}

#[test]
fn stepping_back_visits_the_lines_that_stepping_forward_did() {
    for (forward, backward, count) in [("step", "rs", 60), ("next", "rn", 14), ("nexti", "rni", 40)]
    {
        let mut debugger = Debugger::open(&build(WALK, "gcc -g"));
        debugger.run("start");
        debugger.run("record");
        let place = |it: &mut Debugger| ["$pc", "$sp", "sink"].map(|name| it.print(name));
        let mut places = Vec::new();
        for _ in 0..count {
            places.push(place(&mut debugger));
            debugger.run(forward);
        }
        for expected in places.iter().rev() {
            debugger.run(backward);
            assert_eq!(place(&mut debugger), *expected, "{backward}");
        }
        for expected in &places[1..] {
            assert!(debugger.run(forward)["recording"]["back"].as_u64() > Some(0));
            assert_eq!(place(&mut debugger), *expected, "{forward} in the past");
        }
    }
}

#[test]
fn reverse_finish_leaves_recursive_inlined_and_signal_frames() {
    let call = |marker| format!("walk.c:{}", line_of(WALK, marker));
    let start = ["start", "record", "break compare", "continue", "delete"];
    let run = |flags, commands: &[&str]| batch(&build(WALK, flags), &[&start, commands].concat());
    run("gcc -g", &["break fib if n == 0", "rc", "delete", "up", "reverse-finish", "print n"])
        .has(&["fib (n=0)", "fib (n=3)", &call("first call"), "$1 = 3"]);
    run("gcc -g", &["break on_alarm", "rc", "bt", "watch sink", "rc"])
        .has(&["<signal handler called>", "Old value = "]);
    let inlined = format!("break {}", line_of(WALK, "in square"));
    run("gcc -g -O1", &[&inlined, "rc", "delete", "reverse-finish", "bt"]).has(&[
        "square (",
        "int b = square(y)",
        "#0  norm",
    ]);
}

#[test]
fn breakpoints_conditions_and_watchpoints_work_both_ways() {
    let at = format!("break {} if i == 10", line_of(PAST, "in the loop"));
    let commands = [
        "continue",
        &at,
        "rc",
        "print total",
        "print table[11]",
        "delete",
        "watch table[3]",
        "rc",
        "delete",
        "rwatch table[20]",
        "continue",
        "print i",
        "delete",
        "watch table",
        "rc",
        "print i",
        "delete",
        "set var total = 1",
        "continue",
        "print total",
    ];
    recorded("sums", &commands).has(&[
        "In the past",
        "$1 = 285",
        "$2 = 0",
        "Old value = 9\nNew value = 0",
        "Value = 400",
        "$3 = 20",
        "Watchpoint",
        "$4 = 20",
        "the past cannot be changed",
        "Back in the present",
        "$5 = 85344",
    ]);
}

#[test]
fn changes_and_calls_by_the_user_are_undone_with_the_last_step() {
    let commands = [
        "stepi 5",
        "set var total = 9",
        "call on_alarm(3)",
        "info record",
        "rsi",
        "print total + flag",
    ];
    recorded("sums", &commands).has(&["5 instructions", "step 4 of 5", " = 0\n"]);
}

#[test]
fn system_calls_are_undone() {
    let commands = [
        "continue",
        "set $fresh = fresh",
        "print large[99999] + (now.tv_sec > 0)",
        "rc",
        "print text",
        "print large[99999] + now.tv_sec",
        "print *$fresh",
        "print *shared",
        "continue",
        "continue",
        "rc",
        "print *$fresh + 40",
        "continue",
        "continue",
        "continue",
    ];
    recorded("calls", &commands).has(&[
        "$1 = 8",
        "No more reverse-execution history",
        "$2 = \"before",
        "$3 = 0",
        "cannot",
        "cannot",
        "$4 = 40",
        "about to exit",
        "exited normally",
    ]);
    recorded(
        "calls",
        &["catch syscall read", "continue", "continue", "delete", "rc", "print text"],
    )
    .has(&["call to syscall read", "returned from syscall read", "$1 = \"before"]);
}

#[test]
fn a_thread_that_waits_for_another_is_recorded_with_it() {
    let commands =
        ["continue", "print total", "watch flag", "rc", "print $_thread", "rc", "print total"];
    recorded("threads", &commands).has(&[
        "$1 = 2",
        "Old value = 1\nNew value = 0",
        "$2 = 2",
        "that is where `record` was given",
        "$3 = 0",
    ]);
}

#[test]
fn a_signal_reaches_a_loop_that_is_being_recorded() {
    recorded("alarmed", &["continue", "watch flag", "rc", "bt"]).has(&[
        "Old value = 14\nNew value = 0",
        "in on_alarm",
        "<signal handler called>",
    ]);
}

#[test]
fn stopping_a_recording_returns_to_the_present() {
    let commands = [
        "set record size 1",
        "continue",
        "rc",
        "print table[63]",
        "record stop",
        "print table[63]",
    ];
    recorded("sums", &commands).has(&["not a size", "$1 = 0", "$2 = 3969"]);
}

#[test]
fn a_stepped_program_does_not_see_its_pin() {
    recorded("affinity", &["delete", "continue", "continue"]).has(&["same CPUs: 1"]);
    let mut debugger = Debugger::open(&build(PAST, "gcc -g -pthread -w"));
    debugger.run("break begin");
    debugger.run("run sums");
    debugger.run("stepi 300");
    let allowed = |id: String| {
        let status = std::fs::read_to_string(format!("/proc/{id}/status")).unwrap();
        status.lines().find(|line| line.starts_with("Cpus_allowed:")).unwrap().to_owned()
    };
    assert_eq!(allowed(debugger.print("(int) getpid()")), allowed("self".into()));
}

#[test]
fn lanes_and_masks_are_watched_live_and_in_the_past() {
    if !have_or_emulate(&["avx512f"]) {
        return;
    }
    let program = build("vloop.c", "gcc -g -mavx512f");
    let commands = [
        "break avx512",
        "run 50",
        "set var $zmm3.f32[0] = 0",
        "watch $zmm3.f32[0] > 100",
        "continue",
        "print $zmm3.f32[0]",
        "delete",
        "record",
        "watch $k1",
        "continue",
        "continue",
        "delete",
        "watch $zmm0.f32[3]",
        "continue",
        "rc",
        "delete",
        "watch $k1",
        "rc",
    ];
    batch(&program, &commands).has(&[
        "Watchpoint 2",
        "$1 = 112",
        "New value = 0xffff",
        "New value = 0x0",
        "New value = 13",
        "In the past",
        "Old value = 13",
        "Old value = 0x0",
        "New value = 0xffff",
    ]);
    let mut debugger = Debugger::open(&program);
    for command in ["break avx512", "run 500", "record", "break done"] {
        debugger.run(command);
    }
    let held = debugger.run("continue")["recording"].take();
    assert!(held["bytes"].as_u64().unwrap() < 1 << 20, "{held}");
}

#[test]
fn a_rerun_records_the_way_to_the_fault() {
    let program = build(PAST, "gcc -g -pthread -w");
    let commands =
        ["run late", "break pick", "record rerun", "delete 1", "up", "watch -l index", "rc"];
    batch(&program, &commands).has(&[
        "came to the same fault",
        "SIGSEGV",
        "Old value = 1099511627776\nNew value = 54",
        "the cause",
    ]);
    let folder = tempfile::tempdir().unwrap();
    let run = format!("run late {}/marker", folder.path().display());
    batch(&program, &["record rerun", &run, "record rerun"])
        .has(&["does not stand at a fault", "went differently: it did not fault"]);
}

#[test]
fn a_rerun_comes_back_to_the_same_hit_of_a_catchpoint() {
    let text = "#include <math.h>
    volatile float level[99], root;
    int main(void) {
        for (int i = 0; i < 99; i++)
            level[i] = i % 40 == 39 ? -i : i;
        for (int i = 0; i < 99; i++) root = sqrtf(level[i]);
    }";
    let program = build_text("roots.c", text, "gcc -g -O1 -fno-math-errno");
    #[rustfmt::skip]
    let commands = [
        "break main", "catch nan", "run", "continue", "continue", "record rerun", "origin",
        "record rerun", "print i", "record stop", "continue",
    ];
    batch(&program, &commands).has(&[
        "came to the same fault",
        "Catchpoint 2 (nan)",
        "level[79] = -79 was stored",
        "came to the same fault",
        "$1 = 79",
        "exited normally",
    ]);
}

#[test]
fn what_debug_registers_cannot_watch_is_watched_in_the_program() {
    // Single steps would take minutes.
    let text = r#"#include <pthread.h>
    #include <unistd.h>
    int field[1000], *cursor = field;
    __thread long own[8];
    volatile long busy;
    void work(void) { for (long i = 0; i < 20000000; i++) busy++; }
    void *other(void *unused) { work(); field[700] = 2; return 0; }
    int main(void) {
        int local[40] = {0}, ends[2];
        pthread_t thread;
        work(); // begin
        field[500] = 1;
        pthread_create(&thread, 0, other, 0), pthread_join(thread, 0);
        pipe(ends), write(ends[1], "\3", 1), read(ends[0], field + 900, 1);
        work(), local[30] = 4;
        work(), own[5] = 5;
        asm volatile("pxor %%xmm7, %%xmm7; mov $30000000, %%ecx; 1: pinsrw $0, %%ecx, %%xmm7; \
                      dec %%ecx; jnz 1b; inc %%ecx; pinsrw $5, %%ecx, %%xmm7" ::: "rcx", "xmm7");
        return 0;
    }"#;
    let program = build_text("watched.c", text, "gcc -g -pthread -w");
    for start in ["echo", "record"] {
        #[rustfmt::skip]
        let commands = [
            "break 11", "run", start, "watch field", "watch local", "watch own", "continue",
            "print field[500]", "continue", "print $_thread", "continue", "print field[900]",
            "continue", "print local[30]", "continue", "print own[5]", "delete",
            "set var $xmm7.i16[5] = 0", "watch $xmm7.i16[5]", "continue", "print $xmm7.i16[0]",
            "delete", "watch field", "rc", "print field[900]", "rc", "print $_thread",
        ];
        let transcript = batch(&program, &commands);
        transcript.has(&[
            "$1 = 1",
            "$2 = 2",
            "$3 = 3",
            "$4 = 4",
            "$5 = 5",
            "New value = 1",
            "$6 = 1",
        ]);
        transcript.has(if start == "record" {
            &["$7 = 0", "$8 = 2"]
        } else {
            &["nothing is being"]
        });
    }
}

#[test]
fn reverse_step_stops_in_each_turn_of_a_loop_around_an_inlined_call() {
    let text = "unsigned seed = 1; float out[2000];
        static inline float next(void) { seed = seed * 1664525 + 1; return (seed >> 8) / 3.f - 1; }
        __attribute__((noipa)) void fill(int n) { for (int i = 0; i < n; i++) out[i] = next(); }
        __attribute__((noipa)) void done(void) {}
        int main(void) { fill(2000); done(); }";
    if crate::translator::can_translate() {
        let commands =
            ["start", "record", "advance done", "reverse-step 8", "print out[1990] != 0"];
        batch(&build_text("turns.c", text, "gcc -O2 -g"), &commands).has(&["$1 = 1"]);
    }
}

#[test]
fn a_recorded_program_that_names_its_thread_keeps_its_handler_of_sigtrap() {
    let text = r#"#include <signal.h>
        #include <stdio.h>
        #include <sys/prctl.h>
        void handle(int signal) {}
        int main(void) {
            sigset_t all;
            sigfillset(&all);
            signal(SIGTRAP, handle);
            prctl(PR_SET_NAME, "named");
            sigprocmask(SIG_BLOCK, &all, 0);
            printf("kept %d\n", signal(SIGTRAP, SIG_DFL) == handle);
            fflush(stdout);
        }"#;
    if crate::translator::can_translate() {
        batch(&build_text("named.c", text, "gcc -g"), &["start", "record", "continue"])
            .has(&["kept 1"]);
    }
}
