#![no_main]

use agenthost_server::fuzzing::{checkpoint, spool};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    checkpoint(input);
    spool(input);
});
