// Traits, closures and a panic, to step through.
use std::hint::black_box;

trait Shape {
    fn area(&self) -> u32;
}

struct Square(u32);

impl Shape for Square {
    #[inline(never)]
    fn area(&self) -> u32 {
        let side = black_box(self.0);
        side * side
    }
}

#[inline(never)]
fn fib(n: u32) -> u32 {
    if n < 2 {
        return n;
    }
    let a = fib(n - 1);
    black_box(a + fib(n - 2))
}

#[inline(never)]
fn fail(n: u32) -> u32 {
    if n > 0 {
        panic!("on purpose");
    }
    n
}

fn main() {
    let shape: &dyn Shape = black_box(&Square(3));
    let mut total = shape.area();
    total += fib(black_box(3));
    for i in 0..black_box(2) {
        total += black_box(i);
    }
    let add = |x: u32| black_box(x + total);
    let sum = add(2);
    let result = std::panic::catch_unwind(|| fail(sum));
    println!("done {}", result.is_err()); // after the panic
}
