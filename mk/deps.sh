#!/bin/sh
# Installs those of the given Debian packages that are missing.
set -eu
if ! command -v apt-get > /dev/null; then
    echo "make deps needs apt-get. Install this system's equivalents of: $*" >&2
    exit 1
fi
missing=
for package; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2> /dev/null | grep -qx installed ||
        missing="$missing $package"
done
[ -n "$missing" ] || exit 0

sudo=
if [ "$(id -u)" != 0 ]; then
    sudo=sudo
    command -v sudo > /dev/null || { echo "As root, run: apt-get install$missing" >&2; exit 1; }
fi
echo "Installing$missing"
# An unreachable third-party source is no reason to stop: the install says if a package is absent.
$sudo apt-get -qq update || true
# shellcheck disable=SC2086 # the list is to be split
$sudo env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 -qq -y \
    --no-install-recommends install $missing
