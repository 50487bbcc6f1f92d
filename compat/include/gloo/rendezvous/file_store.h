// A store in a directory that all ranks can see, with a file for each key.
#pragma once

#include <memory>
#include <string>

#include "gloo/compat/polled_store.h"

namespace gloo {
namespace rendezvous {

class FileStore : public compat::PolledStore {
 public:
  /// The directory must exist. Files stay in it when the store is gone.
  explicit FileStore(const std::string& path) : PolledStore(compat::open_directory(path)) {}
};

}  // namespace rendezvous
}  // namespace gloo
