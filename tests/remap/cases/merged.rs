//! Instances with the same code, of which an optimised build keeps one, beside functions that only seem so.

use std::hint::black_box;
use std::marker::PhantomData;

trait Flag {
    fn weight(&self) -> u64;

    fn in_vtables(&self) -> u64 {
        black_box(7)
    }
}

struct Quiet;
struct Loud;

impl Flag for Quiet {
    fn weight(&self) -> u64 {
        black_box(1)
    }
}

impl Flag for Loud {
    fn weight(&self) -> u64 {
        black_box(2)
    }
}

struct Grid<T>(PhantomData<T>);

impl<T> Grid<T> {
    #[inline(never)]
    fn called_by_instances(n: u64) -> u64 {
        black_box(n) * 3
    }

    #[inline(never)]
    fn instance(n: u64) -> u64 {
        Self::called_by_instances(n) + plain(size_of::<T>() as u64)
    }
}

#[inline(never)]
fn plain(n: u64) -> u64 {
    black_box(n) + 11
}

fn main() {
    let flags: [&dyn Flag; 2] = black_box([&Quiet, &Loud]);
    let sum: u64 = flags.iter().map(|flag| flag.weight() + flag.in_vtables()).sum();
    println!("{}", Grid::<u8>::instance(sum) + Grid::<u32>::instance(sum));
}
