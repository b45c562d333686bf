#!/usr/bin/env bash
# The protocol: packet by packet, and through the mysql 8, mysql 9 and mariadb command-line clients.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/../lib/tools.sh"

need_mysql
need script '' bsdutils
need_mysql9
if [[ -z ${MARIADB:-} ]]; then
    MARIADB=$(command -v mariadb) ||
        { apt_unpack mariadb mariadb-server-core mariadb-client-core && MARIADB=$TOOLS/mariadb/bin/mariadb; } ||
        die "MariaDB's client is missing. Install it, or set MARIADB to its path."
    export MARIADB
fi
cargo test --locked --test wire -- "$@"
