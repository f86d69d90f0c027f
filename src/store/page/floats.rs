//! Floats that began as decimals are stored as integers (ALP), with the few that did not as exceptions.

use alp::{ALPFloat, Exponents};

use super::bytes::{Reader, Writer};
use super::integers::{self, Integers};
use super::{Decoded, Malformed, Rows};

const BITS: u8 = 0;
const ALP: u8 = 1;

/// A float with its bit pattern and its ALP digits as `i64`.
pub trait Float: ALPFloat {
    fn bits(self) -> i64;
    fn from_bits(bits: i64) -> Self;
    fn widen(digits: Self::ALPInt) -> i64;
    fn narrow(digits: i64) -> Self::ALPInt;
}

macro_rules! float {
    ($float:ty, $integer:ty) => {
        impl Float for $float {
            fn bits(self) -> i64 {
                (self.to_bits() as $integer).into()
            }
            fn from_bits(bits: i64) -> Self {
                Self::from_bits(bits as _)
            }
            fn widen(digits: $integer) -> i64 {
                digits.into()
            }
            fn narrow(digits: i64) -> $integer {
                digits as $integer
            }
        }
    };
}
float!(f32, i32);
float!(f64, i64);

pub fn write<F: Float>(values: &[F], raw: bool, out: &mut Writer) {
    let bits = |values: &[F]| values.iter().map(|value| value.bits()).collect::<Vec<_>>();
    if raw || values.is_empty() {
        out.byte(BITS);
        return integers::write_plain(&bits(values), size_of::<F>(), out);
    }
    let (exponents, digits, positions, exceptions, _) = alp::encode(values, None);
    if exceptions.len() > values.len() / 4 {
        out.byte(BITS);
        return integers::write(&bits(values), out);
    }
    out.bytes(&[ALP, exponents.e, exponents.f]);
    integers::write(&digits.into_iter().map(F::widen).collect::<Vec<_>>(), out);
    out.count(exceptions.len());
    if !exceptions.is_empty() {
        integers::write(&positions.into_iter().map(|position| position as i64).collect::<Vec<_>>(), out);
        integers::write(&bits(&exceptions), out);
    }
}

/// What a page starts with. With none, the floats are stored as their bits.
pub fn exponents(input: &mut Reader<'_>) -> Decoded<Option<Exponents>> {
    match input.byte()? {
        BITS => Ok(None),
        ALP => Ok(Some(Exponents { e: input.byte()?, f: input.byte()? })),
        _ => Err(Malformed),
    }
}

pub fn append<F: Float>(input: &mut Reader<'_>, count: usize, rows: Rows<'_>, out: &mut Vec<F>) -> Decoded<()> {
    let Some(exponents) = exponents(input)? else {
        return Integers::read(input, count)?.append(rows, out, F::from_bits);
    };
    if exponents.e.max(exponents.f) > F::MAX_EXPONENT {
        return Err(Malformed);
    }
    let start = out.len();
    Integers::read(input, count)?.append(rows, out, |digits| alp::decode_single(F::narrow(digits), exponents))?;
    let exception_count = input.count()?.min(count);
    if exception_count == 0 {
        return Ok(());
    }
    let (positions, exceptions) = (Integers::read(input, exception_count)?, Integers::read(input, exception_count)?);
    match (rows, &mut out[start..]) {
        (Rows::All, values) => {
            for (position, bits) in positions.decode(Rows::All)?.into_iter().zip(exceptions.decode(Rows::All)?) {
                *values.get_mut(position as usize).ok_or(Malformed)? = F::from_bits(bits);
            }
        }
        (Rows::At(wanted), values) => {
            let is_worth_decoding = wanted.len() * exception_count.ilog2() as usize > exception_count;
            let decoded = is_worth_decoding.then(|| positions.decode(Rows::All)).transpose()?;
            let position = |at: usize| decoded.as_ref().map_or_else(|| positions.get(at), |decoded| Ok(decoded[at]));
            for (value, &row) in values.iter_mut().zip(wanted) {
                let (mut low, mut high) = (0, exception_count - 1);
                while low < high {
                    let middle = low.midpoint(high);
                    (low, high) = if position(middle)? < i64::from(row) { (middle + 1, high) } else { (low, middle) };
                }
                if position(low)? == i64::from(row) {
                    *value = F::from_bits(exceptions.get(low)?);
                }
            }
        }
    }
    Ok(())
}
