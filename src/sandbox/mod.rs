//! Throwaway MySQL shards.
