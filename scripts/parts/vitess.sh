#!/usr/bin/env bash
# Runs tests/vitess on real Vitess. The first run builds the release that tools/go.mod pins, which
# takes some minutes; the programs then stay in the tools folder until that pin changes.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/../lib/tools.sh"

# Whether the Go on PATH is recent enough for tools/go.mod, or can fetch one that is.
go_suffices() { have go && go -C tools list -m >/dev/null 2>&1; }

need_go() {
    go_suffices && return
    local wanted
    wanted=$(sed -n 's/^go //p' tools/go.mod)
    conda_install go "go-nocgo>=$wanted" && export PATH=$TOOLS/go/bin:$PATH
    go_suffices || die "Building Vitess needs Go $wanted or later. Install it, or put micromamba on PATH."
}

build_vitess() {
    local home=$TOOLS/vitess pin
    pin=$(cat tools/go.mod tools/go.sum | cksum)
    [[ -e $home/pin && $(<"$home/pin") == "$pin" ]] && return
    need_go
    say "Building Vitess into $home"
    rm -rf "$home"
    CGO_ENABLED=0 GOBIN=$home/bin go -C tools install -ldflags='-s -w' tool
    echo "$pin" >"$home/pin"
}

need_mysql
need_mariadb
need etcd etcd etcd-server
locked vitess build_vitess
if conda_install mysql57 mysql=5.7; then
    set -- --include-ignored "$@"
else
    say "MySQL 5.7 cannot be installed here, so the one test that needs it is left out."
fi
cargo test --locked --test vitess -- "$@"
