//! A merge sort. A release build would inline its functions, and an inlined copy calls no hook.

#[inline(never)]
pub fn sorted(values: &[u32]) -> Vec<u32> {
    if values.len() < 2 {
        return values.to_vec();
    }
    let (left, right) = values.split_at(values.len() / 2);
    merge(&sorted(left), &sorted(right))
}

#[inline(never)]
pub fn merge<'a>(mut left: &'a [u32], mut right: &'a [u32]) -> Vec<u32> {
    let mut merged = Vec::with_capacity(left.len() + right.len());
    while let (Some(first), Some(second)) = (left.first(), right.first()) {
        let smaller = if first <= second { &mut left } else { &mut right };
        merged.extend(smaller.split_off_first());
    }
    merged.extend(left.iter().chain(right));
    merged
}
