use arrow::buffer::Buffer;
use arrow::compute::take;
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::*;
use crate::types::{ColumnType, Spelling, parse_column};

/// A column whose size, range, repetition and share of NULLs all vary with the seed.
fn random_column(rng: &mut Pcg64) -> ArrayRef {
    let rows = *[1, 2, 17, 1023, 1024, 1025, 3000, PAGE_ROWS].choose(rng).unwrap();
    let bits = rng.random_range(0..=64);
    let pool_size = *[1, 3, 200, rows].choose(rng).unwrap();
    let step = *[1, 1, 100].choose(rng).unwrap();
    let draw = |_| (rng.next_u64() as i64).checked_shr(64 - bits).unwrap_or(0).wrapping_mul(step);
    let pool: Vec<i64> = (0..pool_size).map(draw).collect();
    let mut numbers: Vec<i64> = (0..rows).map(|_| *pool.choose(rng).unwrap()).collect();
    if rng.random_bool(0.3) {
        numbers.sort_unstable();
    }
    let text = Box::new(ColumnType::Text);
    type Spell = fn(i64) -> String;
    let kinds: [(ColumnType, Spell); 12] = [
        (ColumnType::Boolean, |n| (n % 2 == 0).to_string()),
        (ColumnType::SmallInt, |n| (n as i16).to_string()),
        (ColumnType::Integer, |n| (n as i32).to_string()),
        (ColumnType::BigInt, |n| n.to_string()),
        (ColumnType::Real, |n| format!("{}e-2", n as i16)),
        (ColumnType::Double, |n| if n % 9 == 0 { f64::from_bits(n as u64).to_string() } else { format!("{n}e-3") }),
        (ColumnType::Decimal { precision: 38, scale: 6 }, |n| format!("{n}.25")),
        (ColumnType::Text, |n| format!("order {n} für 李{}", "!".repeat(n as usize % 7))),
        (ColumnType::Text, |n| "ab".repeat(n as usize % 3)),
        (ColumnType::Array(Box::new(ColumnType::Double)), |n| format!("{:?}", vec![n; n as usize % 3])),
        (ColumnType::Map(text.clone(), Box::new(ColumnType::BigInt)), |n| format!(r#"{{"b{n}":{n},"a":null}}"#)),
        (ColumnType::Struct(vec![("x".into(), ColumnType::Array(text))]), |n| format!(r#"{{"x":["{n}"]}}"#)),
    ];
    let (column_type, spell) = kinds.choose(rng).unwrap();
    let null_share = *[0.0, 0.0, 0.2, 1.0].choose(rng).unwrap();
    let cells: Vec<_> = numbers.iter().map(|&n| (!rng.random_bool(null_share)).then(|| spell(n))).collect();
    let mut rejects = Vec::new();
    let array = parse_column(column_type, cells.iter().map(Option::as_deref), &Spelling::default(), &mut rejects);
    assert_eq!(rejects, []);
    let skipped = usize::from(rows > 2 && rng.random_bool(0.3));
    array.unwrap().slice(skipped, rows - skipped)
}

fn encoded(array: &dyn Array, raw: bool) -> Buffer {
    Buffer::from_slice_ref(Encoder::new(if raw { Effort::Raw } else { Effort::Full }).encode(array).unwrap())
}

#[test]
fn any_rows_of_any_column_come_back_as_written() {
    for seed in 0..300 {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let array = random_column(rng);
        let page = encoded(&array, rng.random_bool(0.2));
        let decode = |rows| decode(&page, array.data_type(), array.len(), rows).unwrap();
        assert_eq!(&decode(Rows::All), &array, "seed {seed}");
        for count in [0, 3, array.len() / 2] {
            let positions: Vec<u32> = (0..count).map(|_| rng.random_range(0..array.len() as u32)).collect();
            let found = super::decode(&page, array.data_type(), array.len(), Rows::At(&positions)).unwrap();
            assert_eq!(&found, &take(&array, &UInt32Array::from(positions), None).unwrap(), "seed {seed}");
        }
    }
}

#[test]
fn a_page_cut_short_is_malformed() {
    for seed in 0..100 {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let array = random_column(rng);
        let page = encoded(&array, false);
        let cut = page.slice_with_length(0, rng.random_range(0..page.len()));
        assert_eq!(decode(&cut, array.data_type(), array.len(), Rows::All), Err(Malformed), "seed {seed}");
    }
}

#[test]
fn each_encoding_shrinks_what_it_is_for() {
    let bytes = |values: fn(i64) -> i64| encoded(&Int64Array::from_iter_values((0..8192).map(values)), false).len();
    assert!(bytes(|_| 7) <= 10, "constant");
    assert!(bytes(|row| row / 2000 * 1_000_003) < 100, "runs");
    assert!(bytes(|row| row % 7 * 100) < 8192 * 3 / 8 + 100, "packed with a step");
    assert!(bytes(|row| [1, 1 << 40, 77][row as usize % 3]) < 8192 * 2 / 8 + 150, "dictionary");
    let prices = Float64Array::from_iter_values((0..8192).map(|row| f64::from(row * 37 % 1000) / 100.0));
    assert!(encoded(&prices, false).len() < 8192 * 2, "ALP");
    let notes =
        StringViewArray::from_iter_values((0..8192).map(|row| format!("a carefully packed order, number {row}")));
    assert!(encoded(&notes, false).len() * 3 < encoded(&notes, true).len(), "FSST");
}
