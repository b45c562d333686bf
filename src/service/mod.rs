//! The proxy as a process.
