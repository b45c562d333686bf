# shellcheck shell=bash
# Builds the Vitess release that tools/go.mod pins. That takes some minutes; the programs then stay
# in $TOOLS/vitess/bin until the pin changes. Source tools.sh first.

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

need_vitess() {
    need etcd etcd etcd-server
    locked vitess build_vitess
}
