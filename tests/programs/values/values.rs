//! Enums and containers.
use std::arch::x86_64::{__m128, __m128i, _mm_set_epi32, _mm_set_ps};
use std::collections::HashMap;
use std::hint::black_box;

#[derive(Debug)]
#[allow(dead_code, reason = "the debugger reads the fields")]
enum Shape {
    Empty,
    Circle(f32),
    Rectangle { width: u8, height: u8 },
}

struct Point {
    x: i32,
    y: f64,
}

static LIMIT: u16 = 300;

fn locate(x: i32) -> Point {
    Point { x, y: 0.5 } // in locate
}

fn main() {
    let shapes = [Shape::Empty, Shape::Circle(1.5), Shape::Rectangle { width: 2, height: 3 }];
    let (text, owned) = ("héllo", String::from("owned"));
    let numbers = vec![1_i64, 2, 3];
    let slice = &numbers[1..];
    let boxed = Box::new(locate(4));
    let (some, none) = (Some(5_u32), None::<&str>);
    let map = HashMap::from([("key", 7_u8)]);
    let pair = (1_u8, 'x');
    let borrowed = &numbers;
    // SAFETY: every x86-64 CPU has SSE2.
    let (floats, integers): (__m128, __m128i) =
        unsafe { (_mm_set_ps(4.0, 3.0, 2.0, 1.0), _mm_set_epi32(4, 3, 2, 1)) };
    black_box((&shapes, text, &owned, slice, boxed.x, boxed.y, &some, &none, &map)); // ready
    black_box((pair, borrowed, floats, integers, &LIMIT));
}
