//! Seeded random C expressions, and the variables that they use.

use std::fmt::Write;

use super::Random;

#[rustfmt::skip]
pub const INTEGERS: [&str; 11] = [
    "signed char", "unsigned char", "char", "short", "unsigned short", "int", "unsigned", "long",
    "unsigned long", "long long", "_Bool",
];
const FLOATS: [&str; 3] = ["float", "double", "long double"];
#[rustfmt::skip]
const LITERALS: [&str; 12] = [
    "0", "1", "7", "255", "0x80000000", "2147483648", "4000000000u", "017", "'a'", "3l", "9ul", "65535",
];

/// An integer expression without undefined behaviour, given `-fwrapv`.
pub fn integer(random: &mut Random, depth: u32) -> String {
    if depth == 0 {
        return match random.below(6) {
            0 => random.pick(&LITERALS).into(),
            1 => format!("fields.{}", random.pick(&["narrow", "wide", "sign"])),
            2 => format!("(&table[{}] - &table[{}])", random.below(9), random.below(9)),
            _ => format!("i{}", random.below(INTEGERS.len())),
        };
    }
    let (a, b) = (integer(random, depth - 1), integer(random, depth - 1));
    match random.below(9) {
        0 => format!("({}({a}))", random.pick(&["-", "~", "!", "+"])),
        1 => format!("(({}) {a})", random.pick(&INTEGERS)),
        2 => format!("({a} {} (({b} & 127) + 2))", random.pick(&["/", "%"])),
        3 => format!("({a} {} ({b} & 31))", random.pick(&["<<", ">>"])),
        4 => format!("({} ? {a} : {b})", integer(random, 0)),
        5 => format!("({} {} {a})", float(random, depth - 1), random.pick(&["<", ">=", "=="])),
        // Without brackets, to test precedence.
        6 => format!(
            "({a} {} {b} {} {})",
            random.pick(&OPERATORS),
            random.pick(&OPERATORS),
            integer(random, 0)
        ),
        _ => format!("({a} {} {b})", random.pick(&OPERATORS)),
    }
}

const OPERATORS: [&str; 14] =
    ["+", "-", "*", "&", "|", "^", "<", "<=", ">", ">=", "==", "!=", "&&", "||"];

pub fn float(random: &mut Random, depth: u32) -> String {
    if depth == 0 {
        return random.pick(&["f0", "f1", "f2", "0.1", "2.5f", "1e3", "0.3L"]).into();
    }
    let a = float(random, depth - 1);
    match random.below(4) {
        0 => format!("(({}) {})", random.pick(&FLOATS), integer(random, depth - 1)),
        1 => format!("({a} {} {})", random.pick(&["+", "-", "*"]), integer(random, depth - 1)),
        2 => format!("({a} / {})", float(random, 0)),
        _ => format!("({a} {} {})", random.pick(&["+", "-", "*"]), float(random, depth - 1)),
    }
}

/// The start of a C program that defines the variables.
pub fn variables(random: &mut Random) -> String {
    let mut program = String::from(
        "#include <stdio.h>\nlong table[9];\nstruct { unsigned narrow : 5; unsigned wide : 32; int sign : 9; } fields = {29, 4000000000u, -200};\n",
    );
    for (index, ty) in INTEGERS.iter().enumerate() {
        writeln!(
            program,
            "{ty} i{index} = ({ty}) {:#x}ul;",
            random.bits() | 1 << 63 | 1 << 31 | 1 << 15 | 1 << 7
        )
        .unwrap();
    }
    for (index, ty) in FLOATS.iter().enumerate() {
        writeln!(program, "{ty} f{index} = {}.{}L;", random.below(99), random.bits()).unwrap();
    }
    program
}
