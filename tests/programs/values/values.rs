//! Enums and containers.
use std::arch::x86_64::{__m128, __m128i, _mm_set_epi32, _mm_set_ps};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hint::black_box;
use std::rc::Rc;
use std::sync::{Arc, Mutex, atomic::AtomicI32};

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

struct Packet<T: ?Sized>(u8, T);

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
    let file = std::path::PathBuf::from("/a/b");
    let texts = (file.as_path(), file.as_os_str(), c"hi", c"ho".to_owned(), Box::<str>::from("b"));
    let shared = (Rc::<str>::from("rc"), Arc::<[f32]>::from([1.5, 2.5]), Rc::new([7_u16, 8]));
    let guarded = (RefCell::new(vec![1]), Mutex::new(2), AtomicI32::new(-3));
    let tree: BTreeMap<u16, f64> = (0..500).map(|key| (key, f64::from(key) / 2.0)).collect();
    let sets = (BTreeSet::from([3, 1, 2]), BTreeSet::<u8>::new());
    let packet: &Packet<[u16]> = &Packet(1, [2, 3]);
    // SAFETY: every x86-64 CPU has SSE2.
    let (floats, integers): (__m128, __m128i) =
        unsafe { (_mm_set_ps(4.0, 3.0, 2.0, 1.0), _mm_set_epi32(4, 3, 2, 1)) };
    black_box((&shapes, text, &owned, slice, boxed.x, boxed.y, &some, &none, &map)); // ready
    black_box((pair, borrowed, floats, integers, &LIMIT));
    black_box((&texts, &shared, &guarded, &tree, &sets, packet.0, &packet.1));
}
