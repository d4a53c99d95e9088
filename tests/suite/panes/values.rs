//! Locals, Watches, Memory, Registers and the command line.

use super::terminal::{CTRL_C, Terminal};
use super::{place, tour_at};
use crate::support::{build, build_text};

#[test]
fn locals_unfold_and_can_be_edited() {
    let mut terminal = tour_at("first line of area");
    terminal.press("6l").shows(&["\"box\\e[2J\""]).press("jjljj\rj").shows_row("▌ x 4");
    terminal.press("e").shows(&[":set var shape.corners[1].x = "]).press("11\r").shows_row("x 11");
    terminal.press("n").shows_row("width 10");
    assert!(terminal.cell("10   ").underline());
    terminal.press("z/many\r\r/[100\r\r/[149]\r").shows_row("▌ [149] 0");
}

#[test]
fn watches_follow_the_program_and_have_their_effects_once_a_stop() {
    let mut terminal = tour_at("the call");
    terminal
        .press("atotal + 100\r")
        .shows_row("total + 100 100")
        .press("n")
        .shows_row("total + 100 118");
    terminal.command("display/x total").shows_row("/x total 0x12");
    terminal
        .command("display argc++")
        .press("7jjkz")
        .hides("Source")
        .command("print argc")
        .shows(&["$1 = 2"]);
    terminal.press("7gD").hides("total + 100");
}

#[test]
fn memory_shows_bytes_or_lanes_and_admits_what_it_cannot_read() {
    let mut terminal = tour_at("the call");
    terminal.press("mbox.corners\r").shows_row("01 00 00 00 02 00 00 00 04 00 00 00 08 00 00 00");
    terminal.press("ti32\r").shows(&["Memory i32"]).shows_row("1 2 4 8");
    terminal.press("e-5\r").shows_row("-5 2 4 8");
    terminal.press("Tmbox.name\r/hello\r").shows(&["hello, "]).press("ti32\r");
    terminal.press("m16\r").shows_row("▶ 10 ?? ?? ?? ??");
    terminal.press("mnosuch\r").shows(&["no symbol \"nosuch\""]);
}

#[test]
fn registers_say_what_they_point_to() {
    let mut terminal = tour_at("the call");
    terminal.command("set var $r15 = &box.corners").command("set var $r14 = box.name + 0");
    terminal.command("set var $r13 = &calls").press("3z").shows(&["→ box+8", "→ calls", "→ main+"]);
}

#[test]
fn a_block_takes_several_lines_and_can_be_dropped() {
    let mut terminal = tour_at("start of the sum");
    terminal
        .command("if 1")
        .shows(&["end closes the block"])
        .press("echo never\r")
        .shows(&["> echo never"]);
    terminal.press(CTRL_C).shows(&["q quit"]);
    terminal.command(&format!("break {}", place("the call"))).command("commands");
    terminal.press("silent\rprint total\rcontinue\rend\r").shows(&["q quit"]);
    terminal.command("continue").shows(&["$1 = 0", "$2 = 18", "$3 = 36", "exited with code 54"]);
}

#[test]
fn commands_complete_and_pasted_text_is_never_taken_for_keys() {
    let mut terminal = tour_at("the call");
    terminal.press(":info lo\t\r").shows(&["total = 0"]);
    terminal.press(":print tot\t+ 7\r").shows(&["$1 = 7"]);
    terminal.press("\x1b[200~print 5\rprint 6\rcnq\x1b[201~").shows(&["$3 = 6", ":cnq"]);
}

#[test]
fn a_long_answer_is_read_from_its_start_and_a_deep_stack_can_be_searched() {
    let program = build("deep.c", "gcc -g");
    let mut terminal =
        Terminal::open((120, 40), [program.to_str().unwrap(), "-ex", "break bottom", "-ex", "run"]);
    terminal.shows(&["Breakpoint 1"]).command("bt 300").shows(&[": bt 300", "#25 ", "PgDn more"]);
    terminal.press("G").shows(&["#299 "]).escapes("#299 ").shows(&["Stack"]);
    terminal.press("5/n=200\r\r").shows_row("▶ #201 down");
}

#[test]
fn what_is_printed_on_the_way_comes_up_after_a_key_too() {
    let mut terminal = tour_at("start of the sum");
    terminal.command(&format!("dprintf {},\"sum %d;\\n\",total", place("the call")));
    terminal.press("c").shows(&["sum 0;", "sum 18;", "sum 36;", "exited with code 54"]);
}

#[test]
fn what_another_variable_hides_is_not_edited_through_that() {
    let text = "void inner(int m[1][2]) {
            int k = 1;
            { int k = 2; __builtin_trap(); }
        }
        int main(void) { int m[1][2] = {{71, 72}}, other[1][2] = {{81, 82}}; inner(other); }";
    let program = build_text("hidden.c", text, "gcc -g");
    let mut terminal = Terminal::open((150, 44), [program.to_str().unwrap(), "-ex", "run"]);
    terminal.shows(&["SIGILL"]).press("6G").shows_row("k #2 1");
    terminal.press("e").shows(&["No expression names"]);
    terminal.press("u").command("grid m").shows(&["m[0][0] = 71"]);
    terminal
        .press("d")
        .shows(&["m in main", "m[0][0] = 71"])
        .press("e")
        .shows(&["No expression names"]);
}
