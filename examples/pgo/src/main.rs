//! Prints facts about the primes below a limit.

/// Whether each number below `limit` is prime.
fn sieve(limit: usize) -> Vec<bool> {
    let mut is_prime = vec![true; limit];
    is_prime.iter_mut().take(2).for_each(|flag| *flag = false);
    for factor in 2..=limit.isqrt() {
        if factor < limit && is_prime[factor] {
            (factor * factor..limit).step_by(factor).for_each(|multiple| is_prime[multiple] = false);
        }
    }
    is_prime
}

fn digit_sum(mut number: usize) -> usize {
    let mut sum = 0;
    while number > 0 {
        sum += number % 10;
        number /= 10;
    }
    sum
}

fn widest_gap(primes: &[usize]) -> usize {
    primes.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0)
}

/// Has two instances, which share one name under legacy mangling.
#[inline(never)]
fn count(primes: &[usize], wanted: impl Fn(usize) -> bool) -> usize {
    primes.iter().filter(|&&prime| wanted(prime)).count()
}

fn main() {
    let limit = std::env::args().nth(1).and_then(|text| text.parse().ok()).unwrap_or(100_000);
    let is_prime = sieve(limit);
    let primes: Vec<usize> = (0..limit).filter(|&number| is_prime[number]).collect();
    println!("primes: {}", primes.len());
    println!("widest gap: {}", widest_gap(&primes));
    println!("twins: {}", count(&primes, |prime| is_prime.get(prime + 2) == Some(&true)));
    println!("with a prime digit sum: {}", count(&primes, |prime| is_prime[digit_sum(prime)]));
}
