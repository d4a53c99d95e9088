//! Compiles the program that `lanedb demo` debugs, so that the demo needs no compiler.

use std::env;
use std::path::Path;

fn main() {
    println!("cargo::rerun-if-changed=demo/tone_map.c");
    let out = Path::new(&env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join("tone_map");
    let folder = env::current_dir().and_then(|root| root.join("demo").canonicalize());
    let folder = folder.expect("the package has a demo folder");
    let mut compiler = std::process::Command::new(cc::Build::new().get_compiler().path());
    compiler.current_dir(&folder).env("PWD", &folder);
    compiler.args(["-O2", "-g", "tone_map.c", "-o"]).arg(out);
    compiler.arg(format!("-fdebug-prefix-map={}=/lanedb-demo", folder.display()));
    let status = compiler.status().expect("lanedb needs a C compiler to build");
    assert!(status.success(), "the demo program did not compile");
}
