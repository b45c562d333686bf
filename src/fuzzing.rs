//! Entry points for the targets in `fuzz/`.
