# shellcheck shell=bash disable=SC2154  # Nix sets a variable for each attribute.
# A test double for the phases of nixpkgs' stdenv and its CMake hook.
set -euo pipefail
eval "$hostEnvironment"

cp -r "$src" source
chmod -R u+w source
cd source
find . \( -name '*.cmake' -o -name '*.cmake.in' -o -name CMakeLists.txt \) \
  -exec sed -Ei 's,/(usr|opt)([ /]|$),/var/empty\2,g' {} +

read -ra flags <<<"$cmakeFlags"
cmake -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX="$out" \
  -DCMAKE_INSTALL_BINDIR="$bin/bin" -DCMAKE_INSTALL_DOCDIR="$out/share/doc/gloo_rocm" \
  -DCMAKE_INSTALL_INCLUDEDIR="$dev/include" -DCMAKE_INSTALL_LIBDIR="$out/lib" "${flags[@]}"
cmake --build build --target install

mkdir "$dev/lib"
mv "$out"/lib/{cmake,pkgconfig} "$dev/lib"

runHook() { eval "${!1:-}"; }
eval "$installCheckPhase"
