//! The `source` column of a stream.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| vrproxy::fuzzing::source(input));
