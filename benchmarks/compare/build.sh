#!/usr/bin/env bash
# Installs the peers' packages, and builds every program that is measured in the given directory.
set -euo pipefail
root=$(dirname "$(readlink -f "$0")")/../..
source "$root/scripts/packages.sh"

require_build_packages libssl-dev libuv1-dev libfabric-dev libgloo-dev libopenmpi-dev openmpi-bin \
  iproute2
flags=(-DBUILD_BENCHMARK=ON -DGLOO_ROCM_BUILD_PEERS=ON -DUSE_MPI=ON -DUSE_LIBUV=ON
       -DUSE_LIBFABRIC=ON -DUSE_TCP_OPENSSL_LINK=ON)
targets=(gloo-rocm-{bench,startup,startup-empty,idle} peers)
if [[ -w /dev/kfd ]]; then
  gpu=ROCM
elif nvidia-smi --list-gpus &>/dev/null; then
  gpu=CUDA
fi
if [[ -v gpu ]]; then
  flags+=("-DUSE_$gpu=ON" -DGLOO_ROCM_ARCH="${GLOO_ROCM_ARCH:-native}")
  targets+=(gloo-rocm-kernel-bench)
fi
cmake -S "$root" -B "$1" -G Ninja --log-level=WARNING "${flags[@]}"
cmake --build "$1" --target "${targets[@]}"
