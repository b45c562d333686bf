//! Calls to vtctld and the tablets.
