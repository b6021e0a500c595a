//! A wasm-bindgen library for a page that greets people, and a worker that counts primes.

use wasm_bindgen::prelude::*;

mod text {
    #[inline(never)]
    pub fn welcome(name: &str) -> String {
        format!("Hello, {name}!")
    }

    #[inline(never)]
    pub fn shout(text: &str) -> String {
        text.to_uppercase()
    }
}

mod primes {
    #[inline(never)]
    pub fn is_prime(number: u32) -> bool {
        number >= 2 && (2..=number.isqrt()).all(|divisor| !number.is_multiple_of(divisor))
    }
}

#[wasm_bindgen]
pub fn greet(name: &str, loudly: bool) -> String {
    let greeting = text::welcome(name);
    if loudly { text::shout(&greeting) } else { greeting }
}

#[wasm_bindgen]
pub fn count_primes(below: u32) -> usize {
    (0..below).filter(|&number| primes::is_prime(number)).count()
}
