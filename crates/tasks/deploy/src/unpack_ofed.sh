# shellcheck shell=sh
# FOLDER PIECES. Leaves FOLDER/packages as a source for apt.

cd "$1" || exit
trap 'rm -rf pieces archive draft' EXIT
rm -rf draft
mkdir draft
for piece in $(seq 0 $(($2 - 1))); do cat "pieces/$piece"; done >archive
tar --extract --file archive --directory draft --no-same-owner --no-same-permissions

index=$(find draft -path '*/DEBS/*' -name 'Packages*' | sort | head -n 1)
if [ -z "$index" ]; then
    echo "it holds no folder DEBS with Debian packages" >&2
    exit 1
fi
top=${index%%/DEBS/*}
# shellcheck source=/dev/null
. /etc/os-release
built_for=$(cat "$top/distro" 2>/dev/null) || built_for=
case $built_for in
    '' | "$ID${VERSION_ID:-}"*) ;;
    *)
        echo "it is for $built_for, and this node runs $ID ${VERSION_ID:-}" >&2
        exit 1
        ;;
esac
rm -rf DEBS packages
mv "$top/DEBS" DEBS
folder=DEBS${index#"$top/DEBS"}
ln -s "${folder%/*}" packages

# OFED's modules will not fit the core that is loaded now, so the kernel's own must serve until the next boot.
modprobe --all --quiet mlx5_ib ib_uverbs rdma_ucm ib_umad ib_ipoib || true
