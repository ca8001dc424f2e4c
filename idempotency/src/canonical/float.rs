//! Floats, in the narrowest of the three widths that keeps their value.

use super::cbor::Head;
use super::{Canonical, Encoded, Encoder};

const NAN: u16 = 0x7e00;
const INFINITY: u16 = 0x7c00;

impl Canonical for f64 {
    #[expect(clippy::cast_possible_truncation, reason = "the result is compared with its source")]
    fn encode_canonical(&self, encoder: Encoder<'_>) -> Encoded {
        let narrow = *self as f32;
        if f64::from(narrow) == *self || self.is_nan() {
            narrow.encode_canonical(encoder)
        } else {
            encoder.scalar(Head::double(*self))
        }
    }
}

impl Canonical for f32 {
    fn encode_canonical(&self, encoder: Encoder<'_>) -> Encoded {
        match exact_half(*self) {
            Some(bits) => encoder.scalar(Head::half(bits)),
            None => encoder.scalar(Head::single(*self)),
        }
    }
}

/// The 16-bit float that equals `value`, if there is one. All NaNs are one, as are both zeros.
fn exact_half(value: f32) -> Option<u16> {
    if value.is_nan() {
        return Some(NAN);
    }
    if value == 0.0 {
        return Some(0);
    }
    let bits = value.to_bits();
    let sign = u16::from(value.is_sign_negative()) << 15;
    let significand = bits & 0x7f_ffff | 0x80_0000;
    // 32-bit exponents are biased by 127. A normal half has 2^-14 to 2^15, a subnormal down to 2^-24.
    let (base, dropped_bits) = match bits >> 23 & 0xff {
        0xff => return Some(sign | INFINITY),
        exponent @ 113..=142 => ((exponent - 113) << 10, 13),
        exponent @ 103..=112 => (0, 126 - exponent),
        _ => return None,
    };
    if significand.trailing_zeros() < dropped_bits {
        return None;
    }
    // The significand's leading bit carries into the exponent of a normal half.
    Some(sign | u16::try_from(base + (significand >> dropped_bits)).ok()?)
}
