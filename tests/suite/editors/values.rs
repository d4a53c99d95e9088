//! Variables, expressions, memory and the console.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{line, place, stopped_at};
use crate::support::editor::{Editor, list, named};
use crate::support::{build_text, have_tools};

fn values(variables: &[Value]) -> Vec<&str> {
    variables.iter().map(|variable| variable["value"].as_str().unwrap()).collect()
}

#[test]
fn values_unfold_and_each_part_names_itself() {
    let mut editor = stopped_at("ready");
    let scope = editor.scope("Locals");
    let locals = editor.children(&scope);
    let lanes = editor.children(&named(&locals, "gains"));
    assert_eq!(values(&lanes), ["1.5", "2.5", "3.5", "4.5"]);
    assert_eq!(lanes[2]["type"], "float");
    let near = editor.children(&named(&locals, "near"));
    let far = editor.children(&named(&near, "next"));
    assert_eq!(values(&far), ["3", "4", "0x0"]);
    assert_eq!(far[2]["variablesReference"], 0);
    for part in lanes.iter().chain(&near).chain(&far) {
        assert_eq!(editor.value(part["evaluateName"].as_str().unwrap()), part["value"]);
    }
    let scope = editor.scope("Registers");
    let rip = named(&editor.children(&scope), "rip");
    assert_eq!(rip["memoryReference"], editor.top()["instructionPointerReference"]);

    editor.resume("next").stop("step");
    editor.refuses(
        "variables",
        json!({"variablesReference": scope["variablesReference"]}),
        "this stop",
    );
}

#[test]
fn a_long_array_comes_in_pages_or_in_stretches() {
    let mut editor = stopped_at("ready");
    let squares = editor.evaluate("watch", "squares");
    assert_eq!(squares["indexedVariables"], 100_000);
    let reference = &squares["variablesReference"];
    let page =
        json!({"variablesReference": reference, "filter": "indexed", "start": 99_998, "count": 5});
    let page = list(editor.ask("variables", page)["variables"].take());
    assert_eq!((values(&page), &page[0]["name"]), (vec!["996004", "998001"], &json!("[99998]")));

    let mut rows = editor.children(&squares);
    while rows[0]["variablesReference"] != 0 {
        rows = editor.children(rows.last().unwrap());
    }
    assert_eq!(rows.last().unwrap()["evaluateName"], "squares[99999]");
}

#[test]
fn a_matrix_is_paged_by_its_rows() {
    let folder = tempfile::tempdir().unwrap();
    let printers = folder.path().join("printers.toml");
    let printer = "[[printer]]\ntype = \"Point\"\ndata = \"squares\"\nshape = [\"x\", \"y\"]\n";
    std::fs::write(&printers, printer).unwrap();
    let mut editor = stopped_at("ready");
    editor.evaluate("repl", &format!("source {}", printers.display()));
    let far = editor.evaluate("watch", "far");
    assert_eq!(far["indexedVariables"], 3);
    assert_eq!(values(&editor.children(&far))[2], "{64, 81, 100, 121}");
}

#[test]
fn the_program_computes_with_values_that_were_set() {
    let mut editor = stopped_at("after the loop");
    let (frame, gains) = (editor.top()["id"].take(), editor.evaluate("watch", "gains"));
    let lane =
        json!({"variablesReference": gains["variablesReference"], "name": "[0]", "value": "3"});
    assert_eq!(editor.ask("setVariable", lane)["value"], "3");
    assert_eq!(editor.children(&gains)[0]["value"], "3");
    let member = json!({"expression": "near.x", "value": "far.y * 5", "frameId": frame});
    assert_eq!(editor.ask("setExpression", member)["value"], "20");
    assert_eq!(editor.resume("continue").event("exited")["exitCode"], 29);
}

#[test]
fn hovers_and_watches_change_nothing() {
    let mut editor = stopped_at("ready");
    let frame = editor.top()["id"].take();
    for (context, expression) in [("hover", "total = 9"), ("hover", "add(1)"), ("watch", "total++")]
    {
        let arguments = json!({"expression": expression, "frameId": frame, "context": context});
        editor.refuses("evaluate", arguments, "");
    }
    assert_eq!(editor.value("total"), "0");
    assert_eq!(editor.evaluate("repl", "add(4)")["result"], "8");
    let hex = json!({"expression": "total * 4", "context": "hover", "format": {"hex": true}});
    assert_eq!(editor.ask("evaluate", hex)["result"], "0x10");
}

#[test]
fn memory_and_code_are_read_and_written() {
    let mut editor = stopped_at("ready");
    let squares = editor.evaluate("watch", "squares")["memoryReference"].take();
    let read =
        editor.ask("readMemory", json!({"memoryReference": squares, "offset": 8, "count": 5}));
    assert_eq!(BASE64_STANDARD.decode(read["data"].as_str().unwrap()).unwrap(), [4, 0, 0, 0, 9]);
    let data = BASE64_STANDARD.encode([7]);
    editor.ask("writeMemory", json!({"memoryReference": squares, "data": data}));
    assert_eq!(editor.value("squares[0]"), "7");
    let nothing = editor.ask("readMemory", json!({"memoryReference": "0x0", "count": 16}));
    assert_eq!((&nothing["data"], &nothing["unreadableBytes"]), (&json!(""), &json!(16)));

    let pc = editor.top()["instructionPointerReference"].take();
    let around = json!({"memoryReference": pc, "instructionOffset": -200, "instructionCount": 400});
    let code = list(editor.ask("disassemble", around)["instructions"].take());
    assert_eq!((code.len(), &code[200]["address"]), (400, &pc));
    assert_eq!(code[200]["line"], line("ready"));
}

#[test]
fn the_console_takes_commands_and_expressions() {
    let mut editor = stopped_at("the call");
    // These would also be short for `info` and `continue`.
    assert_eq!(editor.evaluate("repl", "i")["result"], "1");
    assert_eq!(editor.evaluate("repl", "c")["result"], "7");
    let printed = editor.evaluate("repl", "print near");
    assert!(printed["result"].as_str().unwrap().starts_with("$1 = {x = 1, y = 2"), "{printed}");
    assert_eq!(editor.children(&printed)[1]["value"], "2");
    editor.refuses(
        "evaluate",
        json!({"expression": "bakctrace full", "context": "repl"}),
        "backtrace",
    );

    editor.evaluate("repl", "step");
    editor.event("continued");
    editor.stop("step");
    assert_eq!(place(&mut editor), json!(["add", line("in add")]));
    for (text, label) in [("info lo", "locals"), ("1 + squa", "squares")] {
        let all = editor.ask("completions", json!({"text": text, "column": text.len() + 1}));
        assert!(list(all["targets"].clone()).iter().any(|it| it["label"] == label), "{all}");
    }
}

#[test]
fn a_part_has_no_name_that_means_another() {
    let text = "#include <map>
        #include <optional>
        struct Base { int x = 1, y = 2; };
        struct Derived : Base { int x = 3; };
        int main() {
            Derived derived;
            std::multimap<int, int> repeated{{1, 10}, {1, 20}};
            std::map<char, int> letters{{'a', 30}};
            std::map<float, int> fractions{{0.1, 40}};
            std::optional<int> maybe = 50;
            __builtin_trap();
        }";
    if !have_tools(&["g++"]) {
        return;
    }
    let mut editor = Editor::open();
    editor.start("launch", json!({"program": build_text("parts.cpp", text, "g++ -g -std=c++17")}));
    editor.stop("exception");
    let (mut waiting, mut names) = (vec![editor.scope("Locals")], Vec::new());
    while let Some(part) = waiting.pop() {
        if part["variablesReference"] != 0 {
            waiting.extend(editor.children(&part));
        } else if let Some(name) = part["evaluateName"].as_str() {
            assert_eq!(editor.value(name), part["value"], "{name}");
            names.push(name.to_owned());
        }
    }
    names.sort();
    assert_eq!(names, ["*maybe", "derived.Base::x", "derived.x", "derived.y", "letters[97]"]);
}
