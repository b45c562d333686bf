#!/usr/bin/env bash
# Runs tests/vitess on real Vitess, which the first run builds.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/../lib/tools.sh"
# shellcheck source=scripts/lib/vitess.sh
source "$ROOT/scripts/lib/vitess.sh"

need_mysql
need_mariadb
need_vitess
if conda_install mysql57 mysql=5.7; then
    set -- --include-ignored "$@"
else
    say "MySQL 5.7 cannot be installed here, so the one test that needs it is left out."
fi
cargo test --locked --test vitess -- "$@"
