//! Arithmetic on counts that stops at a limit, and remembers having done so.

/// Scales and adds the counts of one function.
pub struct Adder {
    weight: u64,
    pub saturated: bool,
}

impl Adder {
    pub fn new(weight: u64) -> Self {
        Self { weight, saturated: false }
    }

    /// `sum + weight × count`, or `limit` if that is less.
    pub fn add_up_to(&mut self, limit: u64, sum: u64, count: u64) -> u64 {
        let exact = count.checked_mul(self.weight).and_then(|count| count.checked_add(sum));
        exact.filter(|&exact| exact <= limit).unwrap_or_else(|| {
            self.saturated = true;
            limit
        })
    }

    pub fn add(&mut self, sum: &mut u64, count: u64) {
        *sum = self.add_up_to(u64::MAX, *sum, count);
    }
}
