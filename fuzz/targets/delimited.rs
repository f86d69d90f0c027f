#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| skewd_fuzz::delimited(input));
