# shellcheck shell=bash
# Finds or installs the programs that the scripts need. A program comes from PATH, else from
# conda-forge into the tools folder, else from Debian's packages. Sourcing this sets:
#   ROOT   the checkout, which also becomes the working directory
#   TOOLS  the tools folder: $VRPROXY_TOOLS, or .tools in the checkout

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
TOOLS=${VRPROXY_TOOLS:-$ROOT/.tools}
mkdir -p "$TOOLS"
TOOLS=$(cd "$TOOLS" && pwd -P)
export VRPROXY_TOOLS=$TOOLS
cd "$ROOT" || exit

say() { printf '==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }
have() { command -v "$1" >/dev/null; }

# locked NAME COMMAND...: runs COMMAND in a subshell, one at a time for each NAME.
locked() (
    exec 9>"$TOOLS/$1.lock"
    if have flock; then flock 9; fi
    "${@:2}" 9>&-
)

# conda_install NAME PACKAGE...: makes $TOOLS/NAME from conda-forge, unless it is there.
conda_install() { locked "$1" conda_create "$TOOLS/$1" "${@:2}"; }

conda_create() {
    local prefix=$1 installer
    [[ -e $prefix/.complete ]] && return
    for installer in micromamba mamba conda; do
        have "$installer" || continue
        say "Installing ${*:2} from conda-forge into $prefix"
        rm -rf "$prefix"
        if "$installer" create -q -y -p "$prefix" --override-channels -c conda-forge "${@:2}" >&2; then
            touch "$prefix/.complete"
            return
        fi
    done
    return 1
}

# apt_install PACKAGE...: installs system-wide what is missing. Needs root, or sudo with no password.
apt_install() {
    have apt-get || return
    local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        sudo -n true 2>/dev/null || return
        apt=(sudo -n "${apt[@]}")
    fi
    say "Installing ${missing[*]} with apt-get"
    locked apt "${apt[@]}" update >&2 &&
        locked apt "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# apt_unpack NAME PACKAGE...: unpacks Debian packages, and those that they need and the system
# lacks, into $TOOLS/NAME. This needs no privileges and starts no service. $TOOLS/NAME/bin gets
# each program, wrapped so that it finds its libraries.
apt_unpack() { have apt-get && locked "$1" apt_extract "$TOOLS/$1" "${@:2}"; }

apt_extract() {
    local prefix=$1 file libraries
    [[ -e $prefix/.complete ]] && return
    say "Unpacking Debian's ${*:2} into $prefix"
    rm -rf "$prefix"
    mkdir -p "$prefix"/apt/{lists,archives}/partial "$prefix/bin" || return
    local apt=(apt-get -qq -o "Dir::State::Lists=$prefix/apt/lists" -o "Dir::Cache=$prefix/apt"
        -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update >&2 || return
    "${apt[@]}" install -y --download-only --reinstall --no-install-recommends "${@:2}" >&2 || return
    for file in "$prefix"/apt/archives/*.deb; do dpkg-deb -x "$file" "$prefix" || return; done
    rm -rf "$prefix/apt"
    libraries=$(find "$prefix" -type d -name '*-linux-gnu*' -prune | paste -sd: -)
    for file in "$prefix"/usr/{bin,sbin}/*; do
        [[ -x $file ]] || continue
        printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' "$libraries" "$file" >"$prefix/bin/${file##*/}"
        chmod +x "$prefix/bin/${file##*/}"
    done
    touch "$prefix/.complete"
}

# need PROGRAM CONDA_PACKAGE DEBIAN_PACKAGE: puts PROGRAM on PATH, or exits saying what to install.
# An empty name skips that source.
need() {
    local program=$1 conda=$2 debian=$3
    have "$program" && return
    if [[ $conda ]] && conda_install "$program" "$conda"; then
        export PATH=$PATH:$TOOLS/$program/bin
    elif [[ $debian ]]; then
        apt_install "$debian" || true
    fi
    have "$program" ||
        die "$program is missing. Install it${debian:+ (on Debian: sudo apt-get install $debian)}${conda:+, or put micromamba on PATH}."
}

need_cargo() {
    have cargo || die "cargo is missing. Install Rust with rustup: https://rustup.rs"
    need cc '' build-essential
}

is_mysql() { [[ $("$1" --no-defaults --version 2>/dev/null) =~ Ver\ (8|9)\. ]]; }

# Exports MYSQLD: the caller's choice, or MySQL 8 from PATH, or MySQL 8.4 from conda-forge.
find_mysql() {
    if [[ -z ${MYSQLD:-} ]]; then
        local found
        found=$(PATH=$PATH:/usr/sbin command -v mysqld) || true
        if ! is_mysql "$found"; then
            conda_install mysql mysql-server=8.4 mysql-client=8.4 || return
            found=$TOOLS/mysql/bin/mysqld
        fi
        MYSQLD=$found
    fi
    have "$MYSQLD" || die "MYSQLD is set to $MYSQLD, which is no program."
    MYSQLD=$(command -v "$MYSQLD")
    export MYSQLD
}

# Exports MYSQLD, and MYSQL, the command-line client that goes with it.
need_mysql() {
    # Ubuntu has MySQL. Its -core packages hold the programs without the service.
    find_mysql || { apt_install mysql-server-core-8.0 mysql-client-core-8.0 && find_mysql; } ||
        die "MySQL 8.4 is missing. Set MYSQLD to its mysqld, or put micromamba, mamba or conda on PATH to have it installed."
    is_mysql "$MYSQLD" || die "The tests need MySQL 8 or later, and $MYSQLD is not that."
    MYSQL=$(PATH=${MYSQLD%/*}:$PATH command -v mysql) || die "Found $MYSQLD, but no mysql client."
    export MYSQL
}

# Exports MYSQL9, MySQL 9's command-line client.
need_mysql9() {
    [[ ${MYSQL9:-} ]] && return
    conda_install mysql9 mysql-client=9 ||
        die "MySQL 9's client is missing. Set MYSQL9 to its path, or put micromamba on PATH to have it installed."
    export MYSQL9=$TOOLS/mysql9/bin/mysql
}

# Exports MARIADBD, MariaDB's server.
need_mariadb() {
    if [[ -z ${MARIADBD:-} ]]; then
        MARIADBD=$(PATH=$PATH:/usr/sbin command -v mariadbd) ||
            { apt_unpack mariadb mariadb-server-core mariadb-client-core && MARIADBD=$TOOLS/mariadb/bin/mariadbd; } ||
            die "MariaDB is missing. Install its server, or set MARIADBD to the path of mariadbd."
    fi
    export MARIADBD
}
