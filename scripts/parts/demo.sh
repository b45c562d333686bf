#!/usr/bin/env bash
# The sandbox and `vrproxy demo`, on MySQL and on MariaDB.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/../lib/tools.sh"

need_mysql
need_mariadb
need ps procps-ng procps
cargo test --locked --test demo -- "$@"
