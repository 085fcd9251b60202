//! Small helpers for loops that run once for each record.

/// Evaluates an expression with the best instructions that this processor has. That reaches only what is inlined.
macro_rules! vectorized {
    ($work:expr) => {
        fearless_simd::dispatch!(fearless_simd::Level::new(), _ => $work)
    };
}
pub(crate) use vectorized;

/// A step of a quick hash: both halves of the product, folded together.
#[inline(always)]
pub fn mix(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
}

/// The value of the digits that `text` begins with, and how many they are.
#[inline(always)]
pub fn leading_digits(text: [u8; 8]) -> (u64, usize) {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let values = u64::from_le_bytes(text) ^ (EACH * 0x30);
    let count = ((values.wrapping_add(EACH * 0x76) | values) & (EACH * 0x80)).trailing_zeros() / 8;
    // Shifting leaves zeros in front. Then neighbours are joined: into pairs, fours, and all eight.
    let digits = values.unbounded_shl(64 - 8 * count);
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(10_000 << 32 | 1) >> 32, count as usize)
}

/// The least and the greatest value, in a form that can be vectorized.
#[inline(always)]
pub fn range(values: impl Iterator<Item = u32>) -> (u32, u32) {
    let (mut least, mut most) = (u32::MAX, 0);
    for value in values {
        (least, most) = (least.min(value), most.max(value));
    }
    (least, most)
}
