// Where a command's text and its JSON go.
#pragma once

#include <fstream>
#include <optional>
#include <ostream>
#include <string>

namespace gloo_rocm::bench {

/// The text goes to stdout, unless the JSON does: then the text goes to stderr.
class Outputs {
 public:
  /// `json_path` is Arguments::json. On any rank but 0, everything is discarded. Throws
  /// InvalidArgument if the file cannot be written.
  explicit Outputs(const std::optional<std::string>& json_path, int rank = 0);

  /// Writes the JSON, if it was asked for. An earlier run's file is kept until now. Throws Error if
  /// the text or the JSON could not be written.
  void finish(const std::string& json);

  std::ostream text{nullptr};

 private:
  std::ostream json_{nullptr};
  std::string path_;
  std::filebuf file_;
};

}  // namespace gloo_rocm::bench
