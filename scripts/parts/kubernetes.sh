#!/usr/bin/env bash
# What can be tried of packaging/Dockerfile and packaging/kubernetes.yaml with no container runtime.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/../lib/tools.sh"
# shellcheck source=scripts/lib/vitess.sh
source "$ROOT/scripts/lib/vitess.sh"

need_mysql
need_vitess
need kube-apiserver kubernetes-server ''
need kubectl kubernetes-client ''
need openssl openssl openssl
cargo test --locked --test kubernetes -- "$@"

say "Compiling the image's build context"
context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT
sed -n 's/^!//p' .dockerignore | xargs -I{} cp -R {} "$context"
CARGO_INCREMENTAL=0 cargo check --locked --manifest-path "$context/Cargo.toml" \
    --target-dir "${CARGO_TARGET_DIR:-$ROOT/target}"
