use std::hint::black_box;

mod shapes {
    pub struct Grid(pub usize);

    pub trait Area {
        fn area(&self) -> usize;
    }

    impl Area for Grid {
        #[inline(never)]
        fn area(&self) -> usize {
            self.side() * super::black_box(self.0)
        }
    }

    impl Grid {
        #[inline(always)]
        pub fn side(&self) -> usize {
            super::black_box(self.0)
        }
    }
}

#[inline(never)]
fn keep<T>(value: T) -> T {
    black_box(value)
}

fn main() {
    let grid = shapes::Grid(keep(3));
    black_box(shapes::Area::area(&grid) + grid.side());
    keep(1.5f32);
}
