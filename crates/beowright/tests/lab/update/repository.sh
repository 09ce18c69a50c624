# shellcheck shell=bash
# Builds small packages into a source for apt, in the folder that all nodes share.
repository=/srv/shared/repository

# Starts a package from its name, its version and further lines of its control file. Its files go under $tree.
begin() {
    tree=$(mktemp -d)
    chmod 755 "$tree"
    mkdir "$tree/DEBIAN"
    printf '%s\n' "Package: $1" "Version: $2" 'Architecture: all' 'Maintainer: root' 'Description: for a test' \
        "${@:3}" >"$tree/DEBIAN/control"
}

# Gives it a file with this text.
ship() {
    mkdir -p "$(dirname "$tree$1")"
    printf '%s\n' "$2" >"$tree$1"
}

# Gives it a maintainer script.
script() {
    ship "/DEBIAN/$1" "#!/bin/sh -e
$2"
    chmod 755 "$tree/DEBIAN/$1"
}

publish() {
    mkdir -p $repository
    dpkg-deb -Znone --build "$tree" $repository >/dev/null
    reindex
}

reindex() {
    cd $repository || return
    for package in *.deb; do
        dpkg-deb --field "$package"
        printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' "$package" "$(stat -c %s "$package")" \
            "$(sha256sum <"$package" | cut -d ' ' -f 1)"
    done >Packages
}

# A kernel that is never booted, with its headers and the package that follows the newest.
kernel() {
    begin "linux-image-$1" 1
    ship "/boot/vmlinuz-$1" kernel
    ship "/lib/modules/$1/modules.builtin" ''
    script postinst "run-parts --exit-on-error --arg=$1 --arg=/boot/vmlinuz-$1 /etc/kernel/postinst.d"
    script prerm "run-parts --exit-on-error --arg=$1 --arg=/boot/vmlinuz-$1 /etc/kernel/prerm.d"
    publish
    begin "linux-headers-$1" 1
    ship "/lib/modules/$1/build/include/made-up.h" ''
    publish
    begin linux-image-lab "${1%%-*}" "Depends: linux-image-$1"
    publish
}

# A driver for DKMS, of this version, which does not build for the kernels that match the pattern.
driver() {
    begin gpu-dkms "$1" 'Depends: dkms'
    ship "/usr/src/gpu-$1/build" "case \$1 in $2) echo 'this kernel is too new'; exit 1 ;; esac
echo 'int gpu;' | gcc -c -o gpu.ko -x c -"
    ship "/usr/src/gpu-$1/dkms.conf" "PACKAGE_NAME=gpu
PACKAGE_VERSION=$1
MAKE='sh build'\" \$kernelver\"
CLEAN=true
BUILT_MODULE_NAME=gpu
DEST_MODULE_LOCATION=/updates
AUTOINSTALL=yes"
    script postinst "dkms install gpu/$1"
    script prerm "dkms remove gpu/$1 --all"
    publish
}
