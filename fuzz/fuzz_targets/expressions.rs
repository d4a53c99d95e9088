//! Expressions in each language, against cores with debug information.
#![no_main]

const USES: [&str; 7] =
    ["output", "output/x", "ptype", "lanes", "x/2", "origin", "complete output"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    lanedb_fuzz::on_a_core(input, |session, text| {
        // A second line would be a command of its own.
        let expression = text.lines().next().unwrap_or_default();
        let command = USES[usize::from(input[0]) / lanedb_fuzz::CORES.len() % USES.len()];
        session.execute(&format!("{command} {expression}"));
    })
});
