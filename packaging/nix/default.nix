# nix-build packaging/nix --arg options '{ rocmSupport = true; gpuTargets = [ "gfx90a" ]; }'
{
  pkgs ? import <nixpkgs> { },
  options ? { },
}:
pkgs.callPackage ./package.nix options
