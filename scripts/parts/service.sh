#!/usr/bin/env bash
# Runs tests/service, some of which have a real Prometheus scrape the proxy.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/../lib/tools.sh"

need_mysql
if ! have prometheus || ! have promtool; then
    # Installing Debian's package would start its service.
    conda_install prometheus prometheus || apt_unpack prometheus prometheus ||
        die "Prometheus is missing. Put prometheus and promtool on PATH, or micromamba to have them installed."
    export PATH=$TOOLS/prometheus/bin:$PATH
fi
cargo test --locked --test service -- "$@"
