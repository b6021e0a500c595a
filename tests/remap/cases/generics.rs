//! Functions whose legacy and v0 names differ in every way. Each instance has code of its own.

use std::hint::black_box;

trait Weigh {
    fn weight(&self) -> u64;

    #[inline(never)]
    fn doubled(&self) -> u64 {
        self.weight() * 2
    }
}

struct Grid<T>(Vec<T>);
struct Stone;
struct Feather;

impl<T: Copy + Into<u64>> Grid<T> {
    #[inline(never)]
    fn total(&self) -> u64 {
        self.0.iter().map(|&cell| cell.into()).sum()
    }
}

mod weights {
    use super::*;

    impl Weigh for Stone {
        #[inline(never)]
        fn weight(&self) -> u64 {
            black_box(70)
        }
    }

    impl Weigh for Feather {
        #[inline(never)]
        fn weight(&self) -> u64 {
            black_box(1)
        }
    }

    impl<T: Weigh> Weigh for &T {
        #[inline(never)]
        fn weight(&self) -> u64 {
            T::weight(self) + 1
        }
    }
}

fn main() {
    let (narrow, wide) = (Grid(black_box(vec![1u8, 2])), Grid(black_box(vec![3u32])));
    let first = |n: u64| n + black_box(1);
    let second = |n: u64| n * black_box(3);
    let weights = Stone.doubled() + Feather.doubled() + Weigh::weight(&&Stone) + Weigh::weight(&&Feather);
    println!("{}", first(narrow.total()) + second(wide.total()) + weights);
}
