//! The fuzzer's entry point. `scripts/fuzz` builds and runs it.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| vend::fuzz::check_bytes(input));
