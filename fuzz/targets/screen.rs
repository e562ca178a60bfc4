#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| agenthost_server::fuzzing::screen(input));
