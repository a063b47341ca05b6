#!/bin/sh
# Installs packages on Debian or Ubuntu. Usage: setup.sh [lab|tests|kernel]
#   lab     what `hawser lab` needs
#   tests   also what the tests and the linter need; the default
#   kernel  what `npm run test:kernel` needs
set -eu
cd "$(dirname "$0")/.."

[ -d node_modules ] || npm ci

packages="runc mmdebstrap debian-archive-keyring iproute2 util-linux procps openssh-client"
# With micromamba, the lab builds its images itself.
if command -v micromamba >/dev/null; then packages="$packages binutils libcap2-bin"; fi
case ${1:-tests} in
lab) ;;
tests)
  packages="$packages chromium python3 nftables docker-registry apache2-utils openssl tinyproxy-bin shellcheck zsh"
  packages="$packages bsdutils qperf rsync git"
  ;;
kernel) packages="$packages gcc libc6-dev make flex bison bc xz-utils kmod e2fsprogs openssl git" ;;
*)
  echo "Usage: $0 [lab|tests|kernel]" >&2
  exit 2
  ;;
esac

if ! command -v dpkg-query >/dev/null; then
  echo "This script knows only Debian and Ubuntu. Install the equivalents of: $packages" >&2
  exit 1
fi

missing=
for package in $packages; do
  # Docker's own packages bring a runc, and installing the distribution's would remove them.
  if [ "$package" = runc ] && command -v runc >/dev/null; then continue; fi
  [ "$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
    missing="$missing $package"
done

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

if [ -n "$missing" ]; then
  echo "Installing$missing" >&2
  # A source that has nothing to do with these packages may be down; if one that does is, the install says so.
  as_root apt-get update -qq || true
  # shellcheck disable=SC2086 # one argument for each package
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends --no-remove $missing >&2
  # The tests start a registry of their own. The package's service would listen on every address of this machine.
  case "$missing" in
  *docker-registry*) if [ -d /run/systemd/system ]; then as_root systemctl disable --now docker-registry.service; fi ;;
  esac
fi

if [ "${1:-}" != lab ] && ! command -v micromamba >/dev/null; then
  cat >&2 <<'TEXT'
micromamba is not on PATH.
  `hawser lab up` works without it, by downloading the real releases and images (--source upstream).
  The lab tests and the benchmarks need it, since they build Kubernetes images from conda-forge's packages.
  Install it as the Mamba project's manual describes, in a directory that is on root's PATH, such as /usr/local/bin.
TEXT
fi
