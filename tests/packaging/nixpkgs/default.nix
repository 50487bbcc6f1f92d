# A test double for the part of nixpkgs that the recipe uses. A package is only its name, and the
# builder finds it in this system.
{
  localGpuTargets ? null,
}:
let
  named = names: builtins.listToAttrs (map (name: { inherit name; value = name; }) names);

  mkDerivation =
    function:
    let
      attributes = function (attributes // { finalPackage = attributes; });
    in
    derivation (
      removeAttrs attributes [ "meta" "passthru" ]
      // {
        name = "${attributes.pname}-${attributes.version}";
        system = builtins.currentSystem;
        builder = "/bin/bash";
        args = [ ./builder.sh ];
        hostEnvironment = builtins.getEnv "HOST_ENVIRONMENT";
      }
    )
    // {
      overrideAttrs = changes: mkDerivation (final: function final // changes);
    };

  pkgs = {
    callPackage =
      file: given:
      import file (builtins.intersectAttrs (builtins.functionArgs (import file)) pkgs // given);

    config.cudaSupport = false;
    config.rocmSupport = false;

    lib = rec {
      optionals = wanted: list: if wanted then list else [ ];
      optional = wanted: element: optionals wanted [ element ];
      optionalString = wanted: text: toString (optional wanted text);
      assertMsg = holds: message: holds || throw message;
      cmakeBool = name: value: "-D${name}:BOOL=" + (if value then "TRUE" else "FALSE");
      cmakeFeature = name: value: "-D${name}:STRING=" + value;
    };

    stdenv = { inherit mkDerivation; };

    cudaPackages = named [ "cuda_cccl" "cuda_cudart" "cuda_nvcc" ] // {
      backendStdenv = pkgs.stdenv;
      flags.cmakeCudaArchitecturesString = "80;90";
    };

    rocmPackages.clr = {
      outPath = "clr";
      gpuTargets = [ "gfx906" "gfx90a" "gfx1030" ];
      gpuArchSuffix = "";
    }
    // (
      if localGpuTargets == null then
        { }
      else
        {
          inherit localGpuTargets;
          gpuArchSuffix = "-" + builtins.concatStringsSep "-" localGpuTargets;
        }
    );
  }
  // named [
    "cli11" "cmake" "gtest" "hiredis" "libfabric" "libuv" "mpi" "ninja" "nlohmann_json" "openssl"
    "pkg-config" "python3" "redis"
  ];
in
pkgs
