# shellcheck shell=bash
# What the scripts share. Source it first, with the script's own arguments still in place.

repo=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Under sudo, go back to the checkout's owner: the toolchain is theirs, and target/ must stay theirs.
if ((EUID == 0)) && [[ ${SUDO_USER:-root} != root && $(stat -c %U "$repo") == "$SUDO_USER" ]]; then
    exec runuser -u "$SUDO_USER" -- "$0" "$@"
fi

PATH=$PATH:${CARGO_HOME:-${HOME:-/root}/.cargo}/bin

say() {
    echo "==> $*" >&2
}

die() {
    echo "error: $*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        die "\`$*\` needs root, and sudo is not installed; run this script as root"
    fi
}

install_missing() {
    command -v apt-get >/dev/null || die "this needs a Debian or Ubuntu machine"
    local package missing=()
    for package in "$@"; do
        dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    say "Installing what this machine lacks: ${missing[*]}"
    as_root apt-get update -qq >&2 || say "Some package sources failed; going on with the others"
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
        -o DPkg::Lock::Timeout=300 "${missing[@]}" </dev/null >&2 ||
        die "apt could not install ${missing[*]}; see its message above"
}

# A value of [workspace.package].
workspace_value() {
    sed -n "/^\[workspace.package\]/,/^\[/s/^$1 = \"\(.*\)\"/\1/p" "$repo/Cargo.toml"
}

prepare_to_build() {
    local needed found
    needed=$(workspace_value rust-version)
    if ! command -v cargo >/dev/null || ! found=$(rustc --version 2>/dev/null | cut -d' ' -f2); then
        die "Rust is not installed; get $needed or later from https://rustup.rs"
    fi
    printf '%s\n' "$needed" "$found" | sort --version-sort --check=quiet ||
        die "Rust $found is too old, and $needed is needed; run \`rustup update\`, or see https://rustup.rs"
    install_missing gcc libc6-dev
}

prepare_for_labs() {
    local keyring=debian-archive-keyring
    if grep -qsE '^ID(_LIKE)?=.*ubuntu' /etc/os-release; then
        keyring=ubuntu-keyring
    fi
    install_missing iproute2 mmdebstrap openssh-client systemd-container "$keyring"
}

host_triple() {
    rustc -vV | sed -n 's/^host: //p'
}

target_dir() {
    (cd "$repo" && cargo metadata --no-deps --format-version 1) | sed 's/.*"target_directory":"\([^"]*\)".*/\1/'
}
