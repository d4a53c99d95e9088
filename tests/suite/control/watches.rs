//! What a watchpoint depends on, and how long it lives.

use crate::support::{Transcript, batch, build_text, have_tools};
use crate::translator::can_translate;

fn session(name: &str, text: &str, compiler: &str, commands: &[&str]) -> Transcript {
    batch(&build_text(name, text, compiler), commands)
}

const GROWING_VECTOR: &str = "#include <vector>
    int main() {
        std::vector<float> v(20, 1);
        v[8] = 2;
        v.push_back(3);
        v[8] = 4;
        std::vector<float> other(20, 9);
    }";

#[test]
fn an_element_is_followed_into_its_new_block() {
    let rust = "fn main() {
        let mut v = vec![1.0f32; 20];
        let _neighbour = vec![0u8; 100];
        v[8] = 2.0;
        v.push(3.0);
        v[8] = 4.0;
        let _other = vec![9.0f32; 20];
    }";
    let fortran = "real, allocatable :: v(:), other(:)
        allocate(v(20))
        v = 1
        v(9) = 2
        v = [v, v, v]
        v(9) = 4
        allocate(other(20))
        other = 9
        end\n";
    for (name, text, compiler, element) in [
        ("grow.cpp", GROWING_VECTOR, "g++ -g", "v[8]"),
        ("grow.rs", rust, "rustc -g", "v[8]"),
        ("grow.f90", fortran, "gfortran -g", "v(9)"),
    ] {
        if have_tools(&[compiler.split(' ').next().unwrap()]) {
            let (start, watch) =
                (format!("break {name}:4"), format!("watch {element} if {element} == 4"));
            let found = session(name, text, compiler, &[&start, "run", &watch, "continue"]);
            let (_, stop) = found.text.split_once("New value = 4\n").expect(&found.text);
            assert!([6, 7].iter().any(|line| stop.contains(&format!("{name}:{line}\n"))), "{stop}");
        }
    }
}

#[test]
fn a_container_is_watched_with_its_elements() {
    if have_tools(&["g++"]) {
        let watch = |command| {
            session("grow.cpp", GROWING_VECTOR, "g++ -g", &["break 4", "run", command, "continue"])
        };
        watch("watch v").has(&["New value", "{1, 1, 1, 1, 1, 1, 1, 1, 2, 1 <rep", "grow.cpp:5\n"]);
        watch("watch v.size() if v.size() == 21").has(&["New value = 21"]);
    }
}

#[test]
fn containers_of_any_kind_and_depth_are_watched_with_what_they_hold() {
    let text = "#include <map>
        #include <string>
        #include <vector>
        struct Mesh { const char *name; std::vector<float> x; };
        int main() {
            std::vector<Mesh> meshes{{nullptr, {1}}, {nullptr, {2, 3}}};
            std::vector<std::vector<int>> ragged{{1}, {2, 3}};
            std::map<int, std::string> names{{1, std::string(40, 'a')}};
            Mesh huge{nullptr, std::vector<float>(5 << 20)};
            meshes[1].x[1] = 4;
            ragged[1][1] = 5;
            names[1][39] = 'b';
            return 0;
        }";
    if have_tools(&["g++"]) {
        let watch = |name: &str| {
            let commands = ["break 10", "run", &format!("watch {name}"), "continue"];
            session("held.cpp", text, "g++ -g", &commands)
        };
        watch("meshes").has(&["New value", "{2, 4}", "held.cpp:11\n"]);
        watch("meshes[1]").has(&["New value", "{2, 4}", "held.cpp:11\n"]);
        watch("ragged").has(&["New value", "{2, 5}", "held.cpp:12\n"]);
        watch("names").has(&["New value", "b\"", "held.cpp:13\n"]);
        watch("huge").has(&["more than the limit of 16 MiB"]);
    }
}

#[test]
fn a_column_is_watched_in_each_row() {
    let text = "float m[4][4], large[300][1000];
        int main(void) { m[0][0] = 1; m[2][1] = 5; large[299][0] = 1; large[280][7] = 6; }";
    let watch = |command| session("column.c", text, "gcc -g", &["start", command, "continue"]);
    watch("watch m[:, 1]").has(&["Hardware watchpoint", "New value = {0, 0, 5, 0}"]);
    watch("watch m[1:3, 0:2]").has(&["New value = {{0, 0}, {0, 5}}"]);
    watch("watch large[:, 7]").has(&["New value = {0 <repeats 280 times>, 6, "]);
    let commands =
        ["start", "set print elements 4", "set print repeats unlimited", "watch large", "continue"];
    session("column.c", text, "gcc -g", &commands).has(&["New value = {... [299][0] = 1 ...}"]);
}

#[test]
fn a_value_too_large_to_compare_is_refused() {
    let text = "char huge[300 << 20]; int main(void) { return huge[0]; }";
    session("huge.c", text, "gcc -g", &["start", "watch huge"]).has(&["past the limit of 256 MiB"]);
}

#[test]
fn an_optimised_variable_is_followed_from_place_to_place() {
    let text = "float o[100];
        __attribute__((noinline)) void f(float *p, int n) {
            for (int i = 0; i < n; i += 16)
                p[i] = 1;
        }
        int main(int n, char **v) { f(o, 100 * n); }";
    let commands = ["tbreak 4", "run", "watch i", "continue", "continue", "continue"];
    session("moving.c", text, "gcc -O2 -g", &commands).has(&[
        "New value = 16",
        "New value = 32",
        "New value = 48",
    ]);
}

#[test]
fn a_local_is_not_watched_in_earlier_calls() {
    let text = "int f(int n) {
            int x = n;
            return x;
        }
        int main(void) { f(10); f(20); f(30); }";
    let start = ["start", "record", "tbreak 3 if n == 30", "continue", "watch x"];
    let past = |commands: &[&str]| session("calls.c", text, "gcc -g", &[&start, commands].concat());
    if can_translate() {
        past(&["reverse-continue", "reverse-continue"])
            .has(&["Old value = 30", "has left the block"])
            .lacks("n=20");
        past(&["record goto begin", "continue"]).has(&["deleted"]).lacks("Old value");
    }
}

#[test]
fn going_back_to_a_large_array_starts_from_its_last_stores() {
    let text = "float a[1000000]; void end(void) {}
        int main(void) { for (int t = 0; t < 2; t++) for (int i = 0; i < 1000000; i++) a[i] = t; end(); }";
    if can_translate() {
        let commands = ["start", "record", "break end", "continue", "watch a", "reverse-continue"];
        session("fill.c", text, "gcc -g", &commands).has(&["New value = {... [999999] = 0 ...}"]);
    }
}

#[test]
fn what_a_rust_value_owns_is_watched_with_it() {
    let text = "fn main() {
        let (mut boxed, shared) = (Box::new(1), std::rc::Rc::new(std::cell::Cell::new(1)));
        let mut tree = std::collections::BTreeMap::from([(1, Some(vec![1]))]);
        *boxed = 2;
        shared.set(3);
        tree.get_mut(&1).unwrap().as_mut().unwrap()[0] = 4;
    }";
    for (name, value) in [("boxed", "Box(2)"), ("shared", "Rc(Cell(3))"), ("tree", "[4])}")] {
        if have_tools(&["rustc"]) {
            let commands = ["break owned.rs:4", "run", &format!("watch {name}"), "continue"];
            session("owned.rs", text, "rustc -g", &commands).has(&["New value", value]);
        }
    }
}
