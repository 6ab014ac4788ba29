#!/usr/bin/env bash
# Installs the programs that the tests drive, where they are missing: from Debian's packages, and
# from conda-forge into .tools/. With the argument `image`, those that `make image` needs instead.
set -euo pipefail
tools=$(cd "$(dirname "$0")/.." && pwd)/.tools
PATH=$tools/bin:$PATH

as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo "${as_root[@]}")
lists_updated=

fail() {
  echo "error: $*" >&2
  exit 1
}

update_lists() {
  command -v apt-get >/dev/null || fail "put these programs on PATH: $*"
  [[ $lists_updated ]] || "${as_root[@]}" apt-get update -qq
  lists_updated=yes
}

# Each argument is a program and the package that holds it.
from_debian() {
  local missing=()
  for entry; do
    command -v "${entry%%:*}" >/dev/null || missing+=("${entry##*:}")
  done
  ((${#missing[@]})) || return 0
  update_lists "${missing[@]}"
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# The arguments are a folder and the packages to put in it.
conda_create() {
  command -v micromamba >/dev/null ||
    fail "the tests get Helm, Kubernetes and Redis 6 from conda-forge; install micromamba" \
      "(https://mamba.readthedocs.io) and run this again"
  rm -rf "$1"
  micromamba create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}"
}

# These go into .tools even if they are on PATH, as a client and a server must be of one version.
from_conda() {
  local packages=() incomplete=
  for entry; do
    packages+=("${entry##*:}")
    [[ -x $tools/conda/bin/${entry%%:*} ]] || incomplete=yes
  done
  [[ ! $incomplete ]] || conda_create "$tools/conda" "${packages[@]}"
  for entry; do
    ln -sf "../conda/bin/${entry%%:*}" "$tools/bin/"
  done
}

# Redis 6 words some errors differently. Its own folder keeps it from hiding the newer Redis.
install_redis_6() {
  [[ -x $tools/redis-6/bin/redis-server ]] || conda_create "$tools/redis-6" redis-server=6.2
  ln -sf ../redis-6/bin/redis-server "$tools/bin/redis-server-6"
}

# Unpacked and not installed: up to Debian 12 its package would also start a Prometheus server.
unpack_promtool() {
  command -v promtool >/dev/null && return
  update_lists promtool
  local package=prometheus scratch
  [[ $(apt-cache search --names-only '^promtool$') ]] && package=promtool
  scratch=$(mktemp -d)
  (cd "$scratch" && apt-get download -qq "$package")
  dpkg-deb --fsys-tarfile "$scratch"/*.deb |
    tar --extract --directory "$tools/bin" --strip-components 3 ./usr/bin/promtool
  rm -r "$scratch"
}

if [[ ${1:-} == image ]]; then
  from_debian buildah:buildah crun:crun mmdebstrap:mmdebstrap curl:curl
  exit
fi

mkdir -p "$tools/bin"
from_debian redis-server:redis-server chromium:chromium wrk:wrk git:git openssl:openssl curl:curl
unpack_promtool
from_conda helm:kubernetes-helm kubectl:kubernetes-client kube-apiserver:kubernetes-server \
  kube-controller-manager:kubernetes-server etcd:etcd docker-compose:docker-compose \
  shellcheck:shellcheck
install_redis_6
