#!/bin/sh
# Starts Hawser's agent on a host, as root. The text is the same for every host; all that varies arrives as an
# argument or on standard input. What the host lacks goes into a directory that is removed when the agent ends.
# It travels inside single quotes, so it holds none, and no backslash, which some login shells would read.
set -eu
umask 077
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
# A proxy or NODE_OPTIONS in the login environment would reach curl, the agent and, through kubeadm, static pods.
for name in $(env | grep -oE "^[A-Za-z_][A-Za-z0-9_]*=" | tr -d =); do
  case $name in PATH | HAWSER_*) ;; *) command unset "$name" 2>/dev/null || true ;; esac
done
export PATH HOME=/root
agent_sum=$1
runtime_version=$2
accepted_prefix=$3
mode=$4
work=

clean_up() { [ -z "$work" ] || rm -rf "$work"; }
trap clean_up EXIT
trap exit HUP INT PIPE TERM

fail() { echo "$1" >&2; exit 1; }
has() { command -v "$1" >/dev/null; }
make_work() { [ -n "$work" ] || work=$(mktemp -d /opt/.hawser.XXXXXX); }
receive() { read -r size; head -c "$size" >"$work/$1"; }
fetch() { curl --fail --silent --show-error --location --retry 2 --connect-timeout 15 --speed-time 60 "$@"; }

download_runtime() {
  read -r url
  read -r checksum_url
  read -r expected
  read -r http_proxy
  read -r no_proxy
  receive ca
  if [ -s "$work/ca" ]; then
    cat /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem >>"$work/ca" 2>/dev/null || true
    export CURL_CA_BUNDLE="$work/ca"
  fi
  export http_proxy no_proxy https_proxy="$http_proxy"
  if [ -z "$expected" ]; then
    fetch --output "$work/sums" "$checksum_url" || fail "could not download $checksum_url"
    expected=$(grep -F "  ${url##*/}" "$work/sums" | head -c 64)
  fi
  fetch --output "$work/runtime.tar.gz" "$url" || fail "could not download $url"
  unset http_proxy https_proxy no_proxy CURL_CA_BUNDLE
}

node=/opt/hawser/runtime/bin/node
installed=$(cat /opt/hawser/runtime/version 2>/dev/null || true)/
if [ ! -x "$node" ] || [ "${installed#"$accepted_prefix"}" = "$installed" ]; then
  make_work
  if has curl; then downloads=yes; else downloads=no; fi
  echo "hawser: runtime $(uname -m) $downloads"
  read -r way
  if [ "$way" = download ]; then
    download_runtime
  else
    read -r expected
    receive runtime.tar.gz
  fi
  [ "$(sha256sum <"$work/runtime.tar.gz" | head -c 64)" = "$expected" ] || fail "the Node.js runtime does not match its checksum"
  mkdir "$work/unpacked"
  if has tar; then
    tar -xzf "$work/runtime.tar.gz" -C "$work/unpacked" --no-same-owner
  else
    "$(command -v python3 || echo /usr/libexec/platform-python)" -m tarfile -e "$work/runtime.tar.gz" "$work/unpacked" >&2
    chown -R 0:0 "$work/unpacked"
  fi
  mv "$work"/unpacked/* "$work/runtime"
  rm -rf "$work/runtime.tar.gz" "$work/runtime/include" "$work/runtime/share" "$work/runtime/lib/node_modules"
  echo "$runtime_version" >"$work/runtime/version"
  node=$work/runtime/bin/node
  [ -x "$node" ] || fail "/opt is mounted noexec"
fi

agent=/opt/hawser/agent.cjs
if [ "$(sha256sum "$agent" 2>/dev/null | head -c 64)" != "$agent_sum" ]; then
  make_work
  echo "hawser: agent"
  receive agent.cjs
  agent=$work/agent.cjs
fi

"$node" "$agent" "$mode"
