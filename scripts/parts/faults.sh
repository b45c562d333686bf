#!/usr/bin/env bash
# Changes under faults: recovery, history, a fault at every step, and a short torture test.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/../lib/tools.sh"

need_mysql
# These tests mostly wait for time limits to run out.
RUST_TEST_THREADS=${RUST_TEST_THREADS:-4} cargo test --locked --test faults -- "$@"
