//! Prints expressions with the values that rustc gives them.
#![allow(unused, clippy::all)]
use std::hint::black_box;
use std::rc::Rc;
use std::sync::Arc;

macro_rules! show {
    ($($expression:expr;)*) => { $(println!("{} => {}", stringify!($expression), $expression);)* };
}

#[inline(never)]
fn visit(turn: u32, item: &u8, scale: &f32) {
    black_box((turn, item, scale)); // in visit
}

fn main() {
    let (byte, small, wide, tenth, letter) = (200_u8, -128_i8, 1_u64 << 40, 0.1_f32, 'é');
    let (five, other, no, one, bits) = (5, 5, false, 1_usize, 40_u32);
    let (to_five, to_other, to_tenth, to_no, to_one) = (&five, &other, &tenth, &no, &one);
    let (array, raw, text) = ([1, 2, 3], to_five as *const i32, String::from("hi"));
    let (to_array, to_text) = (&array, &text);
    let (twice, boxed, counted) = (&to_array, Box::new(7), Rc::new(2.5_f32));
    let (slice, vector) = (Arc::<[i64]>::from([7, 8, 9]), Rc::new(vec![4, 5]));
    let shared = Rc::new(array);
    let (name, namesake) = (Rc::<str>::from("hi"), Rc::<str>::from("hi"));
    black_box(0); // ready
    show! {
        to_tenth * 3.0; to_five + 1; 1 - to_five; -to_five; !to_no; to_five == to_other;
        to_five == &other; &five == &other; &5 == to_five; raw == to_five; raw == to_other;
        slice[1]; vector[1]; shared[1]; twice[1]; (&array)[1]; slice.len(); vector.len();
        twice.len(); *boxed + 1; *counted * 2.0; to_text == "hi"; array[*to_one];
        name == namesake; *name == *text;
        byte & 8 == 8; 1 & 3 == 1; byte | 1 > 200; byte << 1; !byte; byte & !15; no | true;
        tenth == 0.1; 0.1 == tenth; tenth * 3.0; tenth + 0.1 * 3.0; small == -128;
        wide == 1 << 40; wide & 1 << bits != 0; wide | !0 >> 1;
        300.0 as u8; -1.0 as u32; 1e20 as i32; -1e20 as i64; -2.7 as i8; (0.0 / 0.0) as i32;
        five as f64 * -2.0; letter == 'é'; letter == '\u{e9}'; b'a' + 1; 233_u8 as char == letter;
    }
    for turn in 0..2000 {
        visit(turn, &(turn as u8), &(turn as f32 / 10.0));
    }
}
