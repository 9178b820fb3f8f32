# shellcheck shell=bash
# Functions shared by the scripts. Sourcing it changes to the root of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Installs any of the given Debian packages that are missing.
ensure_packages() {
  local package missing=() as_root=()
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu; assuming that you have: $*" >&2
    return
  fi
  for package in "$@"; do
    dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# shellcheck disable=SC2034  # for the scripts that source this
build_packages=(ninja-build libcli11-dev libfmt-dev nlohmann-json3-dev \
  pkg-config libopenmpi-dev libclblast-dev libvkfft-dev ocl-icd-opencl-dev \
  libclang-22-dev libxxhash-dev libopenblas0-pthread libfftw3-double3 libfftw3-single3)

# shellcheck disable=SC2034
lint_packages=(clang-format-22 clang-tidy-22 shellcheck git opencl-c-headers)

ensure_python_environment() {
  cmp -s tests/requirements.txt build/venv/requirements.txt && return
  /usr/bin/python3 -m venv build/venv
  build/venv/bin/pip install -q -r tests/requirements.txt
  cp tests/requirements.txt build/venv/
}

find_cuda_home() {
  local directory
  for directory in "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda /usr; do
    [[ -f $directory/include/cublas_v2.h ]] && echo "$directory" && return
  done
  return 1
}

# The cuda device needs only NVIDIA's headers to build. Without a toolkit they come from its wheels.
ensure_cuda_headers() {
  find_cuda_home >/dev/null && return
  export CUDA_HOME=$PWD/build/cuda/nvidia/cu13
  [[ -f $CUDA_HOME/include/cublas_v2.h ]] ||
    build/venv/bin/pip install -q --no-deps --target build/cuda \
      'nvidia-cuda-runtime==13.0.*' 'nvidia-cuda-crt==13.0.*' 'nvidia-cuda-cccl==13.0.*' \
      'nvidia-cublas==13.1.*' 'nvidia-cusolver==12.0.*' 'nvidia-cusparse==12.6.*' 'nvidia-cufft==12.0.*'
}

# Arguments are extra packages, installed in the same apt run.
ensure_test_dependencies() {
  ensure_packages "${build_packages[@]}" "$@" libgtest-dev gfortran libblas-dev liblapack-dev \
    libblas-test liblapack-test libfftw3-dev libblas64-3 libopenblas64-0-pthread libjemalloc2 \
    python3-venv python3-numpy python3-scipy r-base-core iproute2 openmpi-bin octave quantum-espresso \
    quantum-espresso-data python3-dev gcc-12-offload-nvptx ccache git chromium dpkg-dev file g++-12 \
    clang-tools-22 llvm-22 libomp-22-dev liboffload-22-dev pocl-opencl-icd scalapack-mpi-test mpich
  ensure_python_environment
  ensure_cuda_headers
}

# ccache treats paths below directory $1 as relative, so a copy of the tree gets cache hits.
use_compiler_cache() {
  export CCACHE_SLOPPINESS=locale  # Python's build changes it
  export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_DIR=${CCACHE_DIR:-$PWD/build/ccache} CCACHE_BASEDIR=$1
}

install_wheel() {
  scripts/wheel
  build/venv/bin/pip install -q --no-deps --force-reinstall build/dist/*.whl
}

# install_offramp TREE installs build/ in a bundle, with the libraries that it needs in TREE/system.
install_offramp() {
  cmake --install build --prefix "$1" --strip >/dev/null
  install -D -t "$1/system" /usr/lib/x86_64-linux-gnu/libfftw3.so.3
}

# nvcc 13 rejects GCC 16 as its host compiler.
export CUDAHOSTCXX=${CUDAHOSTCXX:-g++-12}

# Without these, an Open MPI program starts a daemon and listens on every interface.
export OMPI_MCA_ess_singleton_isolated=1 OMPI_MCA_btl=self,vader
