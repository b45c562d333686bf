//! A connection's bytes: framing, login, commands and parameters.
#![no_main]

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

/// With a paused clock, a refused login waits for no real time.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_current_thread().enable_time().start_paused(true).build().unwrap()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| RUNTIME.block_on(vrproxy::fuzzing::packets(input)));
