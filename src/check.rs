//! `vrproxy check`.
