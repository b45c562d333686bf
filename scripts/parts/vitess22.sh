#!/usr/bin/env bash
# Runs tests/vitess on Vitess 22, the last release to spell overrides with underscores.
VRPROXY_VITESS=22 exec bash "$(dirname "$0")/vitess.sh" "$@"
