// A store in a directory that all ranks can see, one file for each key. It relies on nothing but
// the atomicity of rename, which NFS has too.
#pragma once

#include <chrono>
#include <string>

#include "gloo_rocm/store.h"
#include "support/descriptor.h"

namespace gloo_rocm {

class FileStore final : public Store {
 public:
  /// Creates `directory` if it is missing.
  explicit FileStore(std::string directory);

  void set(const std::string& key, const std::string& value) override;
  std::string get(const std::string& key) override;
  bool wait(const std::string& key, std::chrono::milliseconds timeout) override;
  void remove(const std::string& key) override;

 private:
  std::string path_of(const std::string& key) const;

  /// Returns an empty Descriptor if the key has no value.
  Descriptor open(const std::string& key) const;

  std::string directory_;
};

}  // namespace gloo_rocm
