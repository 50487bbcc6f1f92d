# shellcheck shell=bash
# Sourced by the other scripts to get the tools and libraries that they need.

debian_keyring=/usr/share/keyrings/debian-archive-keyring.gpg

# Whether what a Debian package provides is here already, from that package or any other source.
is_present() {
  case $1 in
    clang-tools-19) command -v clang-offload-bundler-19 ;;
    busybox-static) ! ldd /bin/busybox && test -x /bin/busybox ;;
    debian-archive-keyring) test -f "$debian_keyring" ;;
    dpkg-dev) command -v dpkg-shlibdeps ;;
    g++) command -v "${CXX:-c++}" ;;
    g++-aarch64-linux-gnu) command -v aarch64-linux-gnu-g++ ;;
    googletest) test -d /usr/src/googletest ;;
    ibverbs-providers) test -f /etc/libibverbs.d/rxe.driver ;;
    iproute2) command -v ip ;;
    libamdhip64-dev) has_header hip/hip_runtime_api.h ;;
    libclang-rt-22-dev) compgen -G "$(clang-22 -print-resource-dir)/lib/*/libclang_rt.fuzzer*" ;;
    libcli11-dev) has_header CLI/CLI.hpp ;;
    libfabric-dev) has_header rdma/fabric.h ;;
    libgloo-dev) has_header gloo/config.h ;;
    libgmock-dev) has_header gmock/gmock.h ;;
    libgtest-dev) has_header gtest/gtest.h ;;
    libhiredis-dev) has_header hiredis/hiredis.h ;;
    libmpich-dev) command -v mpicxx.mpich ;;
    libopenmpi-dev) command -v mpicxx ;;
    libssl-dev) has_header openssl/ssl.h ;;
    libuv1-dev) has_header uv.h ;;
    llvm-19) command -v llvm-objdump-19 ;;
    llvm-22) command -v llvm-symbolizer-22 ;;
    lmod) test -x /usr/share/lmod/lmod/libexec/lmod ;;
    mpich) command -v mpirun.mpich ;;
    nftables) command -v nft || test -x /usr/sbin/nft ;;
    munge) command -v munged || test -x /usr/sbin/munged ;;
    ninja-build) command -v ninja ;;
    nix-bin) command -v nix-build ;;
    nlohmann-json3-dev) has_header nlohmann/json.hpp ;;
    openmpi-bin) command -v mpirun ;;
    pax-utils) command -v scanelf ;;
    python3-dev) test -f "$(python3 -c 'import sysconfig as s; print(s.get_path("include"))')/Python.h" ;;
    python3-venv) python3 -c 'import ensurepip' ;;
    qemu-system-x86) command -v qemu-system-x86_64 ;;
    qemu-user) command -v qemu-aarch64 ;;
    slurm-client) command -v srun ;;
    *) command -v "$1" ;;
  esac &>/dev/null
}

has_header() {
  printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" | "${CXX:-c++}" -E -x c++ -
}

# Installs the given Debian packages if they are missing. Without apt or root, it lists them.
require_packages() {
  local package missing=() as_root=()
  for package in "$@"; do
    is_present "$package" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  ((EUID == 0)) || as_root=(sudo)
  if ! is_present apt-get || { ((EUID != 0)) && ! is_present sudo; }; then
    echo "Install these packages, given by their Debian names, and try again: ${missing[*]}" >&2
    exit 1
  fi
  echo "Installing with apt-get: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${missing[@]}"
}

require_build_packages() {
  require_packages g++ cmake ninja-build libcli11-dev nlohmann-json3-dev "$@"
}

# Sets GLOO_ROCM_TEST_PYTHON to a Python that has PyTorch. If the variable is not set already, the
# choice is python3, or else an environment that this function installs in build-torch.
require_torch() {
  local python probe='import importlib.util, sys; sys.exit(not importlib.util.find_spec("torch"))'
  for python in "${GLOO_ROCM_TEST_PYTHON:-python3}" "$PWD/build-torch/bin/python"; do
    if "$python" -c "$probe" &>/dev/null; then
      export GLOO_ROCM_TEST_PYTHON=$python
      return
    elif [[ -n ${GLOO_ROCM_TEST_PYTHON:-} ]]; then
      echo "GLOO_ROCM_TEST_PYTHON=$python is not a Python that has torch." >&2
      exit 1
    fi
  done
  echo "Installing PyTorch in build-torch"
  if is_present micromamba; then
    micromamba create --quiet --yes --prefix "$PWD/build-torch" --channel conda-forge pytorch-cpu pip
  else
    require_packages python3-venv python3-dev
    python3 -m venv build-torch
    "$python" -m pip install --quiet torch numpy
  fi
  export GLOO_ROCM_TEST_PYTHON=$python
}

require_test_packages() {
  require_build_packages libgtest-dev libgmock-dev python3 pkg-config iproute2 nftables \
    dpkg-dev file libssl-dev libuv1-dev libhiredis-dev redis-server libopenmpi-dev openmpi-bin \
    libmpich-dev mpich libfabric-dev
}
