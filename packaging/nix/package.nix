# gloo_rocm from the source tree around this file, for nixpkgs' callPackage.
{
  lib,
  config,
  stdenv,
  cli11,
  cmake,
  cudaPackages,
  gtest,
  hiredis,
  libfabric,
  libuv,
  mpi,
  ninja,
  nlohmann_json,
  openssl,
  pkg-config,
  python3,
  redis,
  rocmPackages,

  cudaSupport ? config.cudaSupport,
  rocmSupport ? config.rocmSupport,
  gpuTargets ? rocmPackages.clr.localGpuTargets or rocmPackages.clr.gpuTargets,
  libfabricSupport ? true,
  libuvSupport ? true,
  mpiSupport ? false,
  redisSupport ? true,
  sslSupport ? true,
}:

assert lib.assertMsg (
  !(cudaSupport && rocmSupport)
) "gloo_rocm serves one kind of GPU: turn off cudaSupport or rocmSupport.";
assert lib.assertMsg (
  rocmSupport -> gpuTargets != [ ]
) "gloo_rocm needs gpuTargets for rocmSupport, such as [ \"gfx90a\" ].";

let
  root = ../..;
  header = builtins.readFile (root + "/include/gloo_rocm/version.h");
  numbers = builtins.match ".*_MAJOR ([0-9]+).*_MINOR ([0-9]+).*_PATCH ([0-9]+).*" header;

  # Neither the history nor a developer's builds may change the hash of the source.
  isSource =
    path: _:
    dirOf path != toString root || builtins.match "[.].*|build.*|result.*" (baseNameOf path) == null;

  # nvcc accepts only some compilers.
  hostStdenv = if cudaSupport then cudaPackages.backendStdenv else stdenv;
in
hostStdenv.mkDerivation (finalAttrs: {
  pname = "gloo_rocm" + lib.optionalString rocmSupport rocmPackages.clr.gpuArchSuffix;
  version = builtins.concatStringsSep "." numbers;

  src = builtins.path {
    name = "source";
    path = root;
    filter = isSource;
  };

  outputs = [
    "out"
    "bin"
    "dev"
  ];

  strictDeps = true;

  nativeBuildInputs = [
    cmake
    ninja
  ]
  ++ lib.optional cudaSupport cudaPackages.cuda_nvcc
  ++ lib.optional mpiSupport mpi
  ++ lib.optional rocmSupport rocmPackages.clr;

  buildInputs = [
    cli11
    nlohmann_json
  ]
  ++ lib.optionals cudaSupport [
    cudaPackages.cuda_cccl
    cudaPackages.cuda_cudart
  ]
  ++ lib.optional libfabricSupport libfabric
  ++ lib.optional libuvSupport libuv
  ++ lib.optional mpiSupport mpi
  ++ lib.optional redisSupport hiredis
  ++ lib.optional rocmSupport rocmPackages.clr
  ++ lib.optional sslSupport openssl;

  cmakeFlags = [
    (lib.cmakeBool "BUILD_BENCHMARK" true)
    (lib.cmakeBool "BUILD_GLOO_COMPAT" true)
    (lib.cmakeBool "BUILD_RCCL_COMPAT" true)
    (lib.cmakeBool "BUILD_TEST" finalAttrs.finalPackage.doCheck)
    (lib.cmakeBool "USE_CUDA" cudaSupport)
    (lib.cmakeBool "USE_LIBFABRIC" libfabricSupport)
    (lib.cmakeBool "USE_LIBUV" libuvSupport)
    (lib.cmakeBool "USE_MPI" mpiSupport)
    (lib.cmakeBool "USE_REDIS" redisSupport)
    (lib.cmakeBool "USE_ROCM" rocmSupport)
    (lib.cmakeBool "USE_TCP_OPENSSL_LINK" sslSupport)
  ]
  ++ lib.optional cudaSupport (
    lib.cmakeFeature "GLOO_ROCM_ARCH" cudaPackages.flags.cmakeCudaArchitecturesString
  )
  ++ lib.optional rocmSupport (
    lib.cmakeFeature "GLOO_ROCM_ARCH" (builtins.concatStringsSep ";" gpuTargets)
  );

  # The tests take several times as long as the build. overrideAttrs turns them on.
  doCheck = false;
  nativeCheckInputs = [
    pkg-config
    python3
  ]
  ++ lib.optional redisSupport redis;
  checkInputs = [ gtest ];
  checkPhase = ''
    runHook preCheck
    ctest --no-tests=error --label-exclude 'gpu|large|launchers|mpi|network|packaging'
    runHook postCheck
  '';

  doInstallCheck = true;
  installCheckPhase = ''
    runHook preInstallCheck
    "$bin/bin/gloo-rocm-bench" --ranks 2 --memory host --sizes 8,1M --iterations 5
    "$bin/bin/gloo-rocm-run" true
    runHook postInstallCheck
  '';

  passthru = { inherit cudaSupport gpuTargets rocmSupport; };

  # To publish this, add homepage and maintainers, and fetch src.
  meta = {
    description = "Collective communication for CPUs and AMD GPUs";
    license = lib.licenses.mit;
    mainProgram = "gloo-rocm-bench";
    pkgConfigModules = [
      "gloo_rocm"
      "gloo_rocm_rccl"
    ];
    platforms = [
      "aarch64-linux"
      "x86_64-linux"
    ];
  };
})
