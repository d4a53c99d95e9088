//! Symbol lookups against gdb, LLVM and binutils, and unwinding of real processes.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use lanedb::Address;
use lanedb::symbols::{CodeSite, Images, Module, Modules};
use lanedb::target::Memory;
use lanedb::unwind::{CallFrame, FrameRegisters, Stack, StackEnd};
use procfs::process::{MMPermissions, MMapPath, Process};

use crate::support::{build, have_tools, line_of, tool};

const C: &str = "symbols/plain.c";
const CPP: &str = "symbols/classes.cpp";
const FORTRAN: &str = "symbols/mesh.f90";
const RUST: &str = "symbols/traits.rs";

const BUILDS: &[(&str, &str)] = &[
    (C, "gcc -g -O0"),
    (C, "gcc -g -O2"),
    (C, "gcc -gdwarf-4 -O2 -gz -ffunction-sections -Wl,--gc-sections"),
    (C, "gcc -g -O2 -flto"),
    (C, "clang -g -O0"),
    (C, "clang -g -O2"),
    (CPP, "g++ -g -O0"),
    (CPP, "g++ -g -O2"),
    (CPP, "g++ -g -O2 -flto"),
    (CPP, "clang++ -gdwarf-4 -O0"),
    (CPP, "clang++ -g -O2"),
    (FORTRAN, "gfortran -g -O0"),
    (FORTRAN, "gfortran -g -O2"),
    (RUST, "rustc -g"),
    (RUST, "rustc -g -O"),
];

/// Each build whose compiler is installed, as its source, its command and the program.
fn builds() -> impl Iterator<Item = (&'static str, &'static str, PathBuf)> {
    let available =
        BUILDS.iter().filter(|(_, command)| have_tools(&[command.split(' ').next().unwrap()]));
    available.map(|&(source, command)| (source, command, build(source, command)))
}

fn open(path: &Path) -> lanedb::Result<Module> {
    let image = Images::default().open(File::open(path).unwrap(), path, Path::new("/"))?;
    Ok(Module { image, bias: 0 })
}

fn load(path: &Path) -> (Module, Modules) {
    let module = open(path).unwrap();
    (module.clone(), Modules::new(vec![module]))
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

/// What gdb prints for each command.
fn ask_gdb(program: &Path, commands: impl Iterator<Item = String>) -> Vec<String> {
    let mut gdb = Command::new("gdb");
    gdb.args(["-nx", "-batch", "-iex", "set auto-load off", "-iex", "set debuginfod enabled off"])
        .arg(program);
    for command in commands {
        gdb.args(["-ex", &command, "-ex", "echo @@"]);
    }
    output(&mut gdb).split_terminator("@@").map(String::from).collect()
}

/// The addresses where gdb puts a breakpoint for each location.
fn gdb_sites(program: &Path, locations: &[String]) -> Vec<BTreeSet<Address>> {
    let commands = locations
        .iter()
        .flat_map(|it| [format!("break {it}"), "info breakpoints".into(), "delete".into()]);
    let addresses = |table: &str| {
        table
            .split_whitespace()
            .filter(|word| word.starts_with("0x0"))
            .map(|word| Address(hex(word)))
            .collect()
    };
    ask_gdb(program, commands).chunks(3).map(|answers| addresses(&answers[1])).collect()
}

fn addresses(sites: &[CodeSite]) -> BTreeSet<Address> {
    sites.iter().map(|site| site.address).collect()
}

/// Addresses all over the code, at most about `count` of them.
fn sample(module: &Module, count: u64) -> Vec<Address> {
    let text = module.text_range().unwrap();
    let step = (text.end - text.start) / count + 1;
    (text.start.0..text.end.0).step_by(step as usize).map(Address).collect()
}

#[test]
fn inlined_calls_agree_with_llvm() {
    if !have_tools(&["llvm-symbolizer"]) {
        return;
    }
    for (_, command, program) in builds() {
        let (module, modules) = load(&program);
        let places = sample(&module, 1500);
        let mut llvm = tool("llvm-symbolizer");
        llvm.args(["--output-style=JSON", "--functions=short", "--obj"]).arg(&program);
        let answers: serde_json::Value =
            serde_json::from_str(&output(llvm.args(places.iter().map(Address::to_string))))
                .unwrap();
        let mut described = 0;
        for (&address, answer) in places.iter().zip(answers.as_array().unwrap()) {
            let mut frames = answer["Symbol"].as_array().unwrap().clone();
            frames.retain(|frame| frame["FunctionName"] != "");
            frames.reverse();
            let scopes = modules.scopes_at(address);
            let names: Vec<_> = scopes.iter().map(|scope| scope.die().name().unwrap()).collect();
            let expected: Vec<_> =
                frames.iter().map(|it| it["FunctionName"].as_str().unwrap()).collect();
            assert_eq!(names, expected, "{command} at {address}");
            for (callee, caller) in scopes.iter().skip(1).zip(&frames) {
                let Some(site) = callee.call_site() else { continue };
                assert_eq!(caller["Line"], site.line, "{command} at {address}");
                assert_eq!(Path::new(caller["FileName"].as_str().unwrap()), &*site.file);
            }
            described += scopes.len();
        }
        assert!(described > 50, "{command}");
    }
}

#[test]
fn lines_agree_with_gdb() {
    if !have_tools(&["gdb"]) {
        return;
    }
    let mut differences = Vec::new();
    for (_, command, program) in builds() {
        let (module, modules) = load(&program);
        let rows =
            sample(&module, 400).into_iter().filter_map(|at| Some((at, modules.line_at(at)?)));
        let rows: Vec<_> = rows.collect();
        assert!(rows.len() > 20, "{command}");
        let answers = ask_gdb(&program, rows.iter().map(|(at, _)| format!("info line *{at}")));
        for ((address, row), answer) in rows.iter().zip(answers) {
            let name = row.source.file.file_name().unwrap().to_str().unwrap();
            let line = answer.split(' ').nth(1).and_then(|it| it.parse().ok());
            // gdb may give a line of an inlined call that has no code here, above the function's own.
            let start = modules.scopes_at(*address).last().and_then(|it| it.declared_at());
            let is_foreign = line
                .zip(start)
                .is_some_and(|(line, start)| line < start.line && start.line <= row.source.line);
            if !((line == Some(row.source.line) || is_foreign) && answer.contains(name)) {
                differences.push(format!("{command} at {address}: {row:?}, gdb: {answer}"));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.concat());
}

/// gdb stops in a Fortran procedure before its arrays have their shapes, and lanedb where gdb
/// does for the first statement.
fn past_shapes(locations: &[String], command: &str) -> Vec<String> {
    let first = crate::support::line_of(FORTRAN, "do i");
    let is_heading = |location: &str| {
        location == "mesh::pull" || (1..first).any(|line| location == format!("{FORTRAN}:{line}"))
    };
    let moved = |location: &String| match is_heading(location) && command.contains("-O0") {
        true => format!("{FORTRAN}:{first}"),
        false => location.clone(),
    };
    locations.iter().map(moved).collect()
}

#[test]
fn function_sites_agree_with_gdb() {
    if !have_tools(&["gdb"]) {
        return;
    }
    let mut differences = Vec::new();
    for (source, command, program) in builds() {
        let names = match source {
            C => "main;twice;scaled;sum;add",
            CPP => {
                "area;Grid::area;area(int);area(const char *, unsigned long);peek;hidden;\
                 largest;geometry::largest<int>;Grid::Grid;Grid::~Grid;Grid::operator<"
            }
            FORTRAN => "mesh::pull;solver",
            _ => "traits::main;traits::shapes::Grid::side;traits::keep<f32>",
        };
        let names: Vec<_> = names.split(';').map(String::from).collect();
        let module = open(&program).unwrap();
        for (name, expected) in names.iter().zip(gdb_sites(&program, &past_shapes(&names, command)))
        {
            let found = addresses(&module.functions_named(name));
            if found != expected || found.is_empty() {
                differences.push(format!("{command}: {name} at {found:?}, gdb: {expected:?}\n"));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.concat());
}

/// Whether binutils know of a row or an inlined call for `line` at `address`.
fn has_line(program: &Path, address: Address, line: u32) -> bool {
    let (address, line) = (address.to_string(), line.to_string());
    let calls = output(Command::new("addr2line").args(["-i", &address, "-e"]).arg(program));
    let is_row = |row: &str| row.split_whitespace().skip(1).take(2).eq([&line, &address]);
    calls.split([':', ' ', '\n']).any(|word| word == line)
        || output(Command::new("objdump").arg("--dwarf=decodedline").arg(program))
            .lines()
            .any(is_row)
}

#[test]
fn line_sites_agree_with_gdb() {
    if !have_tools(&["gdb", "addr2line", "objdump"]) {
        return;
    }
    let mut differences = Vec::new();
    for (source, command, program) in builds() {
        let count =
            fs::read_to_string(crate::support::source(source)).unwrap().lines().count() as u32;
        let locations: Vec<_> = (1..=count).map(|line| format!("{source}:{line}")).collect();
        let module = open(&program).unwrap();
        for (line, expected) in (1..).zip(gdb_sites(&program, &past_shapes(&locations, command))) {
            let sites = module.line_sites(source, line);
            let found = addresses(&sites);
            // In optimised code gdb passes over some lines that do have code.
            // It also has only one of a line's copies on different paths.
            let is_own = |site: &CodeSite| {
                site.source.as_ref().is_some_and(|it| has_line(&program, site.address, it.line))
            };
            let is_closer = command.contains("-O")
                && !command.contains("-O0")
                && !found.is_empty()
                && (found.iter().all(|&address| has_line(&program, address, line))
                    || !expected.is_empty()
                        && found.is_superset(&expected)
                        && sites.iter().all(is_own));
            if found != expected && !is_closer {
                differences.push(format!("{command}: {line} at {found:?}, gdb: {expected:?}\n"));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.concat());
}

#[test]
fn names_may_be_partial_mangled_or_in_any_case() {
    for (source, command, program) in builds() {
        let (full, others, name): (_, &[_], _) = match source {
            CPP => (
                "Grid::area",
                &["_ZNK8geometry4Grid4areaEv", "area() const"],
                "geometry::Grid::area",
            ),
            FORTRAN => ("mesh::pull", &["PULL", "Mesh::Pull", "__mesh_MOD_pull"], "mesh::pull"),
            RUST => (
                "traits::shapes::{impl#0}::area",
                &["area", "Grid::area"],
                "traits::shapes::{impl#0}::area",
            ),
            _ => ("twice", &["::twice", "twice(int)"], "twice"),
        };
        let module = open(&program).unwrap();
        let sites = module.functions_named(full);
        assert_eq!(sites[0].function.clone().unwrap().name(), name, "{command}");
        for other in others {
            assert_eq!(module.functions_named(other), sites, "{command}: {other}");
        }
        for absent in ["", "::", "ice", "TWICE", "other::area", "sink"] {
            assert_eq!(module.functions_named(absent), [], "{command}: {absent}");
        }
    }
}

#[test]
fn a_line_with_only_an_intrinsic_has_a_site() {
    for (_, command, program) in builds().filter(|(source, ..)| *source == C) {
        let module = open(&program).unwrap();
        let line = line_of(C, "only an intrinsic");
        let [site] = &module.line_sites("plain.c", line)[..] else { panic!("{command}") };
        assert_eq!(site.source.as_ref().unwrap().line, line, "{command}");
        assert_eq!(site.function.as_ref().unwrap().name(), "add", "{command}");
        assert_eq!(module.line_sites("lain.c", line), []);
        assert_eq!(module.line_sites("other/plain.c", line), []);
        // clang leaves its intrinsics out of the debug information.
        if command.starts_with("gcc") {
            let intrinsic = module.functions_named("_mm_add_epi32")[0].function.clone().unwrap();
            assert!(intrinsic.declared_at().unwrap().is_intrinsic_header());
            assert!(!intrinsic.call_site().unwrap().is_intrinsic_header());
        }
        let is_dropped = command.contains("gc-sections") || command.contains("lto");
        assert_eq!(module.functions_named("never_called").is_empty(), is_dropped, "{command}");
    }
}

#[test]
fn symbols_and_stubs_agree_with_objdump() {
    if !have_tools(&["gcc", "objdump"]) {
        return;
    }
    for command in ["gcc -O2", "gcc -O0 -fcf-protection -Wl,-z,ibtplt,-z,now"] {
        let program = build(C, command);
        let (module, modules) = load(&program);
        let listing = output(Command::new("objdump").arg("-d").arg(&program));
        let labels = listing.lines().filter_map(|line| line.strip_suffix(">:")?.split_once(" <"));
        let labels: Vec<_> =
            labels.filter(|(_, name)| !name.starts_with('.') && !name.contains('-')).collect();
        assert!(labels.iter().any(|(_, name)| *name == "puts@plt"));
        for (address, name) in labels {
            let symbol = modules.symbol_at(Address(hex(address)) + 1).unwrap();
            assert_eq!((symbol.raw, symbol.address.0), (name, hex(address)));
        }
        assert_eq!(module.functions_named("scaled").len(), 1);
        assert_eq!(module.functions_named("puts"), []);
    }
}

#[test]
fn a_separate_debug_file_is_used_only_if_it_belongs() {
    if !have_tools(&["gcc", "objcopy"]) {
        return;
    }
    for (build_id, compression) in [("sha1", "zlib"), ("none", "zstd")] {
        let folder = tempfile::tempdir().unwrap();
        let build = |level| build(C, &format!("gcc -g {level} -Wl,--build-id={build_id}"));
        let objcopy = |options: &[&str], from: &Path, to| {
            output(Command::new("objcopy").current_dir(&folder).args(options).arg(from).arg(to))
        };
        let compress = format!("--compress-debug-sections={compression}");
        objcopy(&["--only-keep-debug", &compress], &build("-O2"), "symbols");
        objcopy(&["--strip-all", "--add-gnu-debuglink=symbols"], &build("-O2"), "program");
        let (whole, _) = load(&build("-O2"));
        let (stripped, _) = load(&folder.path().join("program"));
        assert_eq!(
            addresses(&stripped.functions_named("twice")),
            addresses(&whole.functions_named("twice"))
        );

        fs::remove_file(folder.path().join("symbols")).unwrap();
        objcopy(&["--only-keep-debug"], &build("-O0"), "symbols");
        let (stripped, modules) = load(&folder.path().join("program"));
        assert!(!stripped.image.has_debug_info());
        let sum = whole.symbols_named("sum")[0];
        assert_eq!(modules.symbol_at(sum.address), None);
        assert_eq!(modules.code_range(sum.address + 9), Some(sum.address..sum.address + sum.size));
    }
}

#[test]
fn damaged_files_are_refused_or_read_in_part() {
    if !have_tools(&["gcc", "g++"]) {
        return;
    }
    let images = Images::default();
    let whole = fs::read(build(C, "gcc -g -O2")).unwrap();
    let refusal =
        |bytes: &[u8]| images.from_memory("file", bytes.to_vec()).unwrap_err().to_string();
    assert_eq!(refusal(b"#!/bin/sh"), "file: not an ELF file");
    for length in [20, 100, 5000] {
        assert!(refusal(&whole[..length]).contains("truncated"));
    }
    assert!(refusal(&[&whole[..4], &[1], &whole[5..]].concat()).contains("32-bit file for x86-64"));

    let mut state = 1u64;
    let mut random = |bound: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % bound
    };
    for whole in [whole, fs::read(build(CPP, "g++ -g -O2 -flto")).unwrap()] {
        for _ in 0..300 {
            let mut bytes = whole.clone();
            for _ in 0..=random(60) {
                bytes[random(whole.len())] = [0, 0xff, random(256) as u8][random(3)];
            }
            let Ok(image) = images.from_memory("file", bytes) else { continue };
            let module = Module { image, bias: 0x5555_0000_0000 };
            let modules = Modules::new(vec![module.clone()]);
            let named =
                ["twice(int)", "main", "Grid::area"].map(|name| module.functions_named(name));
            let lines =
                ["plain.c", "classes.cpp"].map(|file| module.line_sites(file, random(50) as u32));
            let sites = named.into_iter().chain(lines).flatten().map(|site| site.address);
            for address in sites.chain((0..20).map(|_| module.entry() - 200 + random(700) as u64)) {
                assert!(modules.symbol_at(address).is_none_or(|symbol| symbol.address <= address));
                assert!(modules.line_at(address).is_none_or(|row| row.range.contains(&address)));
                assert!(
                    modules.scopes_at(address).iter().all(|scope| scope.name().len() < 1 << 20)
                );
                let mut stack = Stack::new(address, FrameRegisters::new([0; 16]));
                let no_memory = ProcessMemory(File::open("/dev/null").unwrap());
                assert!(stack.frame(100, &modules, &no_memory).is_none());
            }
        }
    }
}

struct ProcessMemory(File);

impl Memory for ProcessMemory {
    fn read_some(&self, address: Address, buffer: &mut [u8]) -> usize {
        self.0.read_at(buffer, address.0).unwrap_or(0)
    }
}

fn modules_of(process: &Process, memory: &dyn Memory) -> Modules {
    let images = Images::default();
    let code =
        process.maps().unwrap().into_iter().filter(|it| it.perms.contains(MMPermissions::EXECUTE));
    let modules = code.filter_map(|mapping| {
        let (start, end) = (Address(mapping.address.0), Address(mapping.address.1));
        let image = match &mapping.pathname {
            MMapPath::Path(path) => images.open(File::open(path).unwrap(), path, Path::new("/")),
            MMapPath::Vdso => {
                images.from_memory("[vdso]", memory.read_up_to(start, (end - start) as usize))
            }
            _ => return None,
        };
        let image = image.unwrap();
        Some(Module { bias: image.bias_of_mapping(start, mapping.offset, true).unwrap(), image })
    });
    Modules::new(modules.collect())
}

struct Unwound {
    frames: Vec<CallFrame>,
    names: Vec<String>,
    end: StackEnd,
}

/// Unwinds one of the stacks of stacks.c, and checks it against the calls that the program noted.
fn unwind(command: &str, kind: &str) -> Unwound {
    let mut program = Command::new(build("symbols/stacks.c", &format!("{command} -pthread")));
    let mut child = program.arg(kind).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut calls = Vec::new();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let state: Vec<_> = loop {
        let line = lines.next().unwrap();
        match line.strip_prefix("stopped ") {
            Some(state) => break state.split(' ').map(hex).collect(),
            None => calls.push(Address(hex(&line))),
        }
    };
    let process = Process::new(child.id() as i32).unwrap();
    let memory = ProcessMemory(process.mem().unwrap());
    let modules = modules_of(&process, &memory);
    let mut registers = [0; 16];
    (registers[7], registers[6]) = (state[1], state[2]);
    let mut stack = Stack::new(Address(state[0]), FrameRegisters::new(registers));
    let frames: Vec<_> =
        (0..).map_while(|index| stack.frame(index, &modules, &memory).cloned()).collect();
    child.wait().unwrap();

    let name = |frame: &CallFrame| {
        modules.symbol_at(frame.lookup_pc()).map_or("??".into(), |it| it.name())
    };
    let names: Vec<_> = frames.iter().map(name).collect();
    let mut found = frames.iter().map(|frame| frame.pc);
    assert!(
        calls.iter().rev().all(|call| found.any(|pc| pc == *call)),
        "{command} {kind}: {names:?}"
    );
    Unwound { frames, names, end: stack.end().unwrap().clone() }
}

#[test]
fn unwinds_by_call_frame_information() {
    if !have_tools(&["gcc", "clang"]) {
        return;
    }
    for command in [
        "gcc -O0",
        "gcc -O2",
        "clang -O2",
        "gcc -O2 -static",
        "gcc -O2 -g -fno-asynchronous-unwind-tables",
    ] {
        for kind in ["plain", "thread", "deep"] {
            let stack = unwind(command, kind);
            assert_eq!(stack.end, StackEnd::Outermost, "{command} {kind}: {:?}", stack.names);
            assert!(stack.frames.iter().all(|frame| !frame.guessed), "{command} {kind}");
            let depth = stack.names.iter().filter(|name| name.starts_with("descend")).count();
            assert_eq!(depth, if kind == "deep" { 50_001 } else { 3 });
            assert_eq!(stack.frames[1].registers.get(0), None);
            assert_eq!(stack.frames[1].registers.get(7).map(Address), stack.frames[0].cfa);
        }
    }
}

#[test]
fn unwinds_through_signals() {
    if !have_tools(&["gcc"]) {
        return;
    }
    for kind in ["null", "vdso"] {
        let Unwound { frames, names, end } = unwind("gcc -O2", kind);
        let trampoline = frames.iter().position(|frame| frame.is_signal_trampoline).unwrap();
        let interrupted = &frames[trampoline + 1];
        assert_eq!(names[trampoline - 1], "handler");
        assert!(interrupted.interrupted_context.is_some() && !interrupted.is_return_address);
        assert!(interrupted.registers.get(0).is_some());
        assert_eq!(interrupted.pc == Address(0), kind == "null");
        assert_eq!(frames[trampoline + 2].guessed, kind == "null");
        assert!(names.contains(&"main".into()), "{names:?}");
        assert_eq!(end, StackEnd::Outermost);
    }
}

#[test]
fn guesses_without_call_frame_information() {
    if !have_tools(&["gcc"]) {
        return;
    }
    for (command, kind, expected) in [
        (
            "gcc -O0 -fno-asynchronous-unwind-tables",
            "thread",
            "stop descend descend descend worker",
        ),
        (
            "gcc -O2 -fno-asynchronous-unwind-tables",
            "thread",
            "stop descend descend descend worker",
        ),
        ("gcc -O2", "generated", "stop ?? call main"),
    ] {
        let stack = unwind(command, kind);
        assert!(stack.names.join(" ").starts_with(expected), "{command}: {:?}", stack.names);
        assert!(stack.frames[2].guessed);
        assert_eq!(stack.end, StackEnd::Outermost);
    }
}

#[test]
fn a_corrupt_stack_ends_with_its_reason() {
    if !have_tools(&["gcc"]) {
        return;
    }
    for (kind, reason) in [("cycle", "inside this one"), ("smash", "0x4141414141414141")] {
        let stack = unwind("gcc -O0", kind);
        assert!(
            matches!(&stack.end, StackEnd::Corrupt(why) if why.contains(reason)),
            "{:?}",
            stack.end
        );
        assert_eq!(stack.frames.len(), 3);
    }
}

/// rustc links with lld, whose segments share pages of the file.
#[test]
fn the_first_and_the_executable_mapping_give_the_load_bias() {
    if !have_tools(&["readelf"]) {
        return;
    }
    const BIAS: u64 = 0x7f00_0000_0000;
    for (_, command, program) in builds() {
        let image = open(&program).unwrap().image;
        let table = output(Command::new("readelf").arg("-lW").arg(&program));
        let loads = table.lines().filter(|line| line.trim_start().starts_with("LOAD"));
        let mut checked = 0;
        for (_, load) in
            loads.enumerate().filter(|(index, load)| *index == 0 || load.contains(" E "))
        {
            let page = |field| Address(hex(load.split_whitespace().nth(field).unwrap())).page();
            let bias = image.bias_of_mapping(page(2) + BIAS, page(1).0, load.contains(" E "));
            assert_eq!(bias, Some(BIAS), "{command}: {load}");
            checked += 1;
        }
        assert!(checked > 0);
    }
}
