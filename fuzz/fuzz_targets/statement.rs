//! A client's SQL, from text to plan.
#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| vrproxy::fuzzing::statement(input));
