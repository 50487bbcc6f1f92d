// What PyTorch calls a process group, for errors and the flight recorder.
#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <vector>

namespace gloo_rocm::pytorch {

/// PyTorch names a backend after it has made it, and does not tell the backend. So the name is read
/// when it is needed, until detach(). Thread-safe.
class GroupName {
 public:
  struct Text {
    std::string name;
    std::string description;
  };

  /// `suffix` tells apart the groups that one backend has had. `global_ranks` is empty for a world
  /// whose ranks have never changed.
  GroupName(const c10d::Backend& backend, std::string suffix,
            std::vector<std::uint64_t> global_ranks);

  Text text() const;
  const std::vector<std::uint64_t>& global_ranks() const { return global_ranks_; }

  /// For an error's heading: " in group 3 (mesh_tp) of global ranks 4, 5". Empty for the world.
  std::string location() const;

  /// Keeps the present text. It must be called before the backend is destroyed.
  void detach();

 private:
  const std::string suffix_;
  const std::vector<std::uint64_t> global_ranks_;

  mutable std::mutex mutex_;
  const c10d::Backend* backend_;
  Text last_text_;
};

}  // namespace gloo_rocm::pytorch
