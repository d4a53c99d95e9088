//! Makes screenshots/ from the real binary: `cargo test --test panes screenshots -- --ignored`.

use std::path::Path;

use crate::picture::{DARK, Palette, png};
use crate::terminal::Terminal;

fn save(name: &str, terminal: &Terminal, palette: &Palette) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("screenshots").join(name);
    std::fs::write(path, png(terminal.screen(), palette, 2)).unwrap();
}

#[test]
#[ignore = "writes to screenshots/"]
fn crash() {
    save("crash.png", Terminal::open((132, 34), ["demo"]).shows(&["SIGSEGV"]), &DARK);
}
