#!/usr/bin/env bash
# What statements mean, on real shards.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/../lib/tools.sh"

need_mysql
cargo build --locked --examples
cargo test --locked --test sql -- "$@"
