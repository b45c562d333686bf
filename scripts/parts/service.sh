#!/usr/bin/env bash
# Runs tests/service, some of which have a real Prometheus scrape the proxy.
set -euo pipefail
# shellcheck source=scripts/lib/tools.sh
source "$(dirname "$0")/../lib/tools.sh"

need_mysql
if ! have prometheus || ! have promtool; then
    # conda-forge's package has no promtool, and installing Debian's would start its service.
    apt_unpack prometheus prometheus || die "Prometheus is missing. Put prometheus and promtool on PATH."
    export PATH=$TOOLS/prometheus/bin:$PATH
fi
cargo test --locked --test service -- "$@"
