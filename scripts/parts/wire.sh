#!/usr/bin/env bash
# The protocol: packet by packet, and through the mysql 8, mysql 9 and mariadb command-line clients.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/../lib/tools.sh"

need_mysql
need script '' bsdutils
if [[ -z ${MYSQL9:-} ]]; then
    conda_install mysql9 mysql-client=9 ||
        die "MySQL 9's client is missing. Set MYSQL9 to its path, or put micromamba on PATH to have it installed."
    export MYSQL9=$TOOLS/mysql9/bin/mysql
fi
if [[ -z ${MARIADB:-} ]]; then
    MARIADB=$(command -v mariadb) ||
        { apt_unpack mariadb mariadb-server-core mariadb-client-core && MARIADB=$TOOLS/mariadb/bin/mariadb; } ||
        die "MariaDB's client is missing. Install it, or set MARIADB to its path."
    export MARIADB
fi
cargo test --locked --test wire -- "$@"
