#!/usr/bin/env bash
# Installs the drivers and ORMs, lints and builds the programs in tests/clients that use them, and
# runs those against the proxy. Those of PHP, Ruby and Perl are Debian's packages; the others go into
# $TOOLS/clients.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/../lib/tools.sh"

SOURCES=$ROOT/tests/clients
BUILT=$TOOLS/clients

# fetch NAME PINS COMMAND...: runs COMMAND for an empty $BUILT/NAME, unless that was made from
# the same file of pinned versions.
fetch() {
    local folder=$BUILT/$1 pins=$SOURCES/$1/$2
    cmp -s "$pins" "$folder/.pins" && return
    say "Installing the $1 clients into $folder"
    rm -rf "$folder"
    mkdir -p "$folder"
    "${@:3}"
    cp "$pins" "$folder/.pins"
}

# mysqlclient and mariadb have no wheels for Linux, and are compiled against a C client library.
need_client_library() {
    local prefix=$TOOLS/mariadb-connector-c
    if conda_install mariadb-connector-c mariadb-connector-c=3.4; then
        export MYSQLCLIENT_CFLAGS=-I$prefix/include/mariadb
        export MYSQLCLIENT_LDFLAGS="-L$prefix/lib/mariadb -Wl,-rpath,$prefix/lib/mariadb -lmariadb"
        export MARIADB_CONFIG=$prefix/bin/mariadb_config
    else
        pkg-config --exists libmariadb || apt_install pkg-config libmariadb-dev python3-dev ||
            die "MariaDB's C client is missing (on Debian: sudo apt-get install libmariadb-dev)."
    fi
}

install_python() {
    need_client_library
    python3 -c 'import ensurepip' || apt_install python3-venv ||
        die "Python's venv is missing (on Debian: sudo apt-get install python3-venv)."
    python3 -m venv "$BUILT/python"
    # A cached wheel may be linked to a library that is no longer there.
    LDFLAGS=${MYSQLCLIENT_LDFLAGS:-} "$BUILT/python/bin/pip" install -q --disable-pip-version-check --no-cache-dir \
        -r "$SOURCES/python/requirements.txt"
}

build_python() {
    need python3 python=3.11 python3
    fetch python requirements.txt install_python
    "$BUILT/python/bin/ruff" check -q --no-cache "$SOURCES/python"
    "$BUILT/python/bin/ruff" format -q --no-cache --diff "$SOURCES/python"
}

install_javascript() {
    cp "$SOURCES"/javascript/package{,-lock}.json "$BUILT/javascript"
    # Bun's script picks the binary for this machine.
    (cd "$BUILT/javascript" && npm ci --ignore-scripts --loglevel=error && npm rebuild bun) >&2
}

build_javascript() {
    need npm nodejs npm
    fetch javascript package-lock.json install_javascript
    # Node looks for a program's packages beside it.
    cp "$SOURCES"/javascript/*.js "$BUILT/javascript"
    (cd "$BUILT/javascript" && npx --no eslint .)
}

build_java() {
    need javac openjdk default-jdk-headless
    need mvn maven maven
    fetch java pom.xml mvn -q -B -f "$SOURCES/java" dependency:copy-dependencies \
        -DoutputDirectory="$BUILT/java"
    javac -Xlint:all,-classfile,-path -Werror -proc:none -encoding UTF-8 -cp "$BUILT/java/*" -d "$BUILT/java" \
        "$SOURCES"/java/*.java
}

build_go() {
    need go go-nocgo golang-go
    export CGO_ENABLED=0
    gofmt -d "$SOURCES/go" | diff /dev/null -
    go -C "$SOURCES/go" vet ./...
    go -C "$SOURCES/go" build -buildvcs=false -o "$BUILT/go/" ./...
}

build_sqlx() {
    local manifest=(--manifest-path "$SOURCES/sqlx/Cargo.toml")
    local build=("${manifest[@]}" -q --locked --target-dir "$BUILT/sqlx")
    cargo fmt "${manifest[@]}" --check
    cargo clippy "${build[@]}" -- -D warnings
    cargo build "${build[@]}"
}

# need_packages "PACKAGE..." COMMAND...: installs Debian's packages, unless COMMAND succeeds without.
need_packages() {
    local packages
    read -ra packages <<<"$1"
    "${@:2}" &>/dev/null || { apt_install "${packages[@]}" && "${@:2}" >/dev/null; } ||
        die "'${*:2}' fails. Install what it needs (on Debian: sudo apt-get install $1)."
}

check_php() {
    need_packages 'php-cli php-mysql' php --ri pdo_mysql
    need phpcs '' php-codesniffer
    phpcs -q --standard=PSR12 "$SOURCES/php"
}

check_ruby() {
    need_packages 'ruby ruby-activerecord ruby-mysql2' ruby -ractive_record -rmysql2 -e ''
    need rubocop '' rubocop
    rubocop --cache false --format quiet "$SOURCES/ruby"
}

check_perl() {
    need_packages libdbd-mariadb-perl perl -MDBD::MariaDB -e ''
    need pt-archiver '' percona-toolkit
    need perlcritic '' libperl-critic-perl
    perlcritic --noprofile --quiet --stern "$SOURCES/perl"
}

need_mysql
need_mysql9
build_python
build_javascript
build_java
build_go
build_sqlx
check_php
check_ruby
check_perl
cargo test --locked --test clients -- "$@"
