//! Enums as variables and as results, and what an optimised function takes.

use std::hint::black_box;

#[allow(dead_code, reason = "the debugger reads the fields")]
#[derive(Debug)]
#[repr(i32)]
enum Status {
    Failed(u8) = -1,
    Done(u8) = 255,
    Far(u8) = -300,
}

macro_rules! results {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(#[inline(never)] fn $name() -> $type { black_box($value) })*
        fn print_results() { $(println!("{} => {:?}", stringify!($name), $name());)* }
    };
}

results! {
    float: Option<f64> = Some(1.5);
    no_float: Option<f32> = None;
    byte: Option<u8> = Some(7);
    flag: Option<bool> = Some(false);
    order: Option<std::cmp::Ordering> = None;
    text: Option<&'static str> = Some("abc");
    same_sides: Result<u64, u64> = Err(9);
    mixed_sides: Result<f32, u32> = Ok(2.5);
    uneven_sides: Result<u32, u8> = Err(3);
}

static SIX: u64 = 6;

#[inline(never)]
fn promoted(tens: &u64, ones: u64) -> u64 {
    *tens * 10 + ones
}

fn main() {
    let states = [Status::Failed(1), Status::Done(2), Status::Far(3)];
    let (mut name, mut owned) = (black_box("abc"), String::from("hello"));
    black_box((&states, &mut name, &mut owned, &SIX));
    print_results(); // ready
    println!("{name} {owned} {}", promoted(&black_box(6), black_box(3)));
}
