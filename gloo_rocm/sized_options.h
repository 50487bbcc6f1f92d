// Reads an options struct from a program that may have been compiled against another release.
//
// Every exported function passes its options through load_options() before it reads a field,
// because the caller's object may end before this release's struct does.
#pragma once

#include <cstring>
#include <string_view>
#include <type_traits>

#include "gloo_rocm/error.h"
#include "gloo_rocm/options.h"
#include "gloo_rocm/version.h"
#include "support/text.h"

namespace gloo_rocm {

/// Returns the size of the caller's struct. Throws InvalidArgument if this library cannot read it.
template <class Struct>
std::size_t checked_size(const Struct& given, std::string_view name) {
  const auto size = static_cast<std::size_t>(given.struct_size);
  if (size < sizeof given.struct_size)
    throw InvalidArgument(concat(name, "::struct_size is ", size, ". Leave it at its default."));
  if (size > sizeof given) {
    throw InvalidArgument(concat("this program's ", name, " has ", size, " bytes, but gloo_rocm ",
                                 version(), " knows only ", sizeof given,
                                 ". The program was compiled for a newer release: update the "
                                 "library, or recompile the program."));
  }
  return size;
}

/// This release's struct, with the defaults for the fields that the caller's struct lacks.
template <class Struct>
  requires std::is_trivially_copyable_v<Struct>
Struct load_options(const Struct& given, std::string_view name) {
  Struct loaded;
  std::memcpy(static_cast<void*>(&loaded), &given, checked_size(given, name));
  loaded.struct_size = StructSize{sizeof loaded};
  return loaded;
}

/// The same for Options, whose strings must be copied one by one. List every new field here.
inline Options load_options(const Options& given) {
  const std::size_t size = checked_size(given, "Options");
  Options loaded;
  const auto copy = [&](auto... fields) {
    const char* const end = reinterpret_cast<const char*>(&loaded) + size;
    const auto fits = [end](auto& field) { return reinterpret_cast<char*>(&field + 1) <= end; };
    ((fits(loaded.*fields) ? void(loaded.*fields = given.*fields) : void()), ...);
  };
  copy(&Options::rank, &Options::size, &Options::store, &Options::transport, &Options::timeout,
       &Options::interfaces, &Options::ordered, &Options::ports, &Options::advertise,
       &Options::secret, &Options::tls_cert, &Options::tls_key, &Options::tls_ca, &Options::trace,
       &Options::gpu_ipc, &Options::rails, &Options::tuning, &Options::job, &Options::trust_network,
       &Options::name, &Options::global_ranks, &Options::cards);
  return loaded;
}

}  // namespace gloo_rocm
