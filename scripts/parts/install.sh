#!/usr/bin/env bash
# Installs vrproxy outside the checkout, and runs `vrproxy demo` from there.
#
#   scripts/test install           from the output of `cargo package`
#   scripts/test install -- git    from a git URL: the last commit
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/../lib/tools.sh"

need_mysql
home=$(mktemp -d)
demo=
trap '[[ -z $demo ]] || kill "$demo" 2>/dev/null || true; rm -rf "$home"' EXIT

# A debug build in the checkout's target folder reuses the dependencies that are compiled there.
install=(env CARGO_INCREMENTAL=0 cargo install --locked --debug --root "$home"
    --target-dir "${CARGO_TARGET_DIR:-$ROOT/target}")
if [[ ${1:-} == git ]]; then
    "${install[@]}" --git "file://$ROOT" --rev "$(git rev-parse HEAD)" vrproxy
else
    cargo package --locked --allow-dirty --no-verify --target-dir "$home/source"
    tar -xzf "$home"/source/package/vrproxy-*.crate -C "$home/source"
    "${install[@]}" --path "$home"/source/vrproxy-*/
    rm -r "$home/source"
fi

cd "$home"
touch log
bin/vrproxy demo --listen 127.0.0.1:0 >log 2>&1 &
demo=$!
deadline=$((SECONDS + 300))
until grep -q 'Ctrl-C' log; do
    if ! kill -0 "$demo" 2>/dev/null || ((SECONDS > deadline)); then
        die "The installed demo did not start: $(<log)"
    fi
    sleep 0.2
done

port=$(sed -n 's/.* -P \([0-9]*\) .*/\1/p' log)
tags=$(MYSQL_PWD=demo "$MYSQL" --no-defaults -h 127.0.0.1 -P "$port" -u demo -N -e \
    "select shard, tags from _vt.vreplication where workflow = 'cust2cust' order by shard")
[[ $tags == $'-80\ta,b\n80-\ta,b' ]] || die "The installed demo answered: $tags"

kill "$demo"
wait "$demo" || die "The installed demo did not end well: $(<log)"
demo=
say "Installed and ran $(bin/vrproxy --version)"
