//! Reading `lanedb disasm`, and LLVM's tools as its oracles.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::{Transcript, lanedb};

pub fn disasm(options: &[&str], file: &Path) -> Transcript {
    let mut command = lanedb();
    command.arg("disasm").args(options).arg(file);
    Transcript::of(command)
}

pub fn disasm_bytes(options: &[&str], bytes: &[u8]) -> Transcript {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    disasm(options, file.path())
}

/// The address, the bytes and the text of each instruction of a listing that must be complete.
pub fn instructions(file: &Path) -> Vec<(u64, Vec<u8>, String)> {
    let output = lanedb().args(["disasm", "--json"]).arg(file).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let lines = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let found = lines.map(Result::unwrap).filter_map(|line| {
        let (hex, address) = (line["bytes"].as_str()?, line["address"].as_str().unwrap());
        let bytes = (0..hex.len()).step_by(2).map(|at| byte(&hex[at..at + 2])).collect();
        let address = u64::from_str_radix(&address[2..], 16).unwrap();
        Some((address, bytes, line["text"].as_str().unwrap().into()))
    });
    found.collect()
}

fn byte(hex: &str) -> u8 {
    u8::from_str_radix(hex.trim_start_matches("0x"), 16).unwrap()
}

/// What llvm-mc makes of each line: its bytes, or the error.
pub fn assemble(gpu: &str, lines: &[&str]) -> Vec<Result<Vec<u8>, String>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, lines.join("\n")).unwrap();
    let mut command = Command::new("llvm-mc-19");
    command.args(["-triple=amdgcn", "-show-encoding", "-mcpu", gpu]).arg(file.path());
    let output = command.output().unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    let errors = errors.lines().filter_map(|line| {
        let (place, error) = line.split_once(": error: ")?;
        Some((place.rsplit(':').nth(1)?.parse::<usize>().ok()? - 1, error))
    });
    let errors: BTreeMap<_, _> = errors.collect();
    let mut encodings = out.lines().filter_map(|line| line.split_once("; encoding: ["));
    let results = (0..lines.len()).map(|index| match errors.get(&index) {
        Some(error) => Err(error.to_string()),
        None => {
            Ok(encodings.next().unwrap().1.trim_end_matches(']').split(',').map(byte).collect())
        }
    });
    results.collect()
}
