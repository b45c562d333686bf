# shellcheck shell=bash
# Builds the Vitess release that tools/go.mod pins, or with VRPROXY_VITESS=22 that of tools/vitess22.
# That takes some minutes; the programs then stay in $TOOLS until the pin changes. Source tools.sh first.

# Whether the Go on PATH is recent enough for tools/go.mod, or can fetch one that is.
go_suffices() { have go && go -C tools list -m >/dev/null 2>&1; }

need_go() {
    go_suffices && return
    # conda-forge may be a release behind. Since 1.21, Go fetches the one that a module asks for.
    conda_install go 'go-nocgo>=1.21' && export PATH=$TOOLS/go/bin:$PATH GOTOOLCHAIN=auto
    go_suffices || die "Building Vitess needs $(grep '^go ' tools/go.mod) or later: https://go.dev/dl/"
}

build_vitess() {
    local name=vitess${VRPROXY_VITESS:-} module=tools pin
    local home=$TOOLS/$name
    [[ $name == vitess ]] || module=tools/$name
    pin=$(cat "$module/go.mod" "$module/go.sum" | cksum)
    [[ -e $home/pin && $(<"$home/pin") == "$pin" ]] && return
    need_go
    say "Building Vitess into $home"
    rm -rf "$home"
    if [[ $module != tools ]]; then
        # An older Vitess does not compile with a newer Go, so the one that it names is fetched.
        GOTOOLCHAIN=go$(sed -n 's/^go //p' "$module/go.mod")
        export GOTOOLCHAIN
    fi
    CGO_ENABLED=0 GOBIN=$home/bin go -C "$module" install -ldflags='-s -w' tool
    echo "$pin" >"$home/pin"
}

need_vitess() {
    need etcd etcd etcd-server
    locked vitess build_vitess
}

# Exports VITESS_DEMO, the program behind `scripts/demo --vitess`.
need_vitess_demo() {
    need_vitess
    say "Building vrproxy and its demo"
    VITESS_DEMO=$(cargo build --locked --test vitess_demo --message-format=json-render-diagnostics |
        sed -n 's/.*"executable":"\([^"]*vitess_demo-[^"/]*\)".*/\1/p')
    export VITESS_DEMO
}
