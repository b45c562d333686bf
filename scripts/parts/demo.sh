#!/usr/bin/env bash
# The sandbox, `vrproxy demo` on MySQL and on MariaDB, and the demo on real Vitess.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/../lib/tools.sh"
# shellcheck source=scripts/lib/vitess.sh
source "$ROOT/scripts/lib/vitess.sh"

need_mysql
need_mariadb
need_vitess_demo
need ps procps-ng procps
cargo test --locked --test demo -- "$@"
