//! The fuzzer's entry point. `scripts/fuzz` builds and runs it.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| std::str::from_utf8(input)
    .into_iter()
    .for_each(vend::laws::check));
