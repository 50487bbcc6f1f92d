#include "benchmarks/report/outputs.h"

#include <filesystem>
#include <iostream>

#include "benchmarks/cli/arguments.h"
#include "support/descriptor.h"
#include "support/text.h"

namespace gloo_rocm::bench {

Outputs::Outputs(const std::optional<std::string>& json_path, int rank) {
  if (rank != 0) return;
  text.rdbuf(json_path == kStandardOutput ? std::cerr.rdbuf() : std::cout.rdbuf());
  if (!json_path) return;
  if (json_path == kStandardOutput) {
    json_.rdbuf(std::cout.rdbuf());
  } else if (file_.open(*json_path, std::ios::app) != nullptr) {
    path_ = *json_path;
    json_.rdbuf(&file_);
  } else {
    throw InvalidArgument(concat("--json: cannot write ", *json_path, ": ", describe_errno(errno)));
  }
}

void Outputs::finish(const std::string& json) {
  text.flush();
  if (std::error_code error; std::filesystem::is_regular_file(path_, error)) {
    std::filesystem::resize_file(path_, 0, error);
    if (error) throw_system_error("cannot write the JSON", error.value());
  }
  json_ << json << std::flush;
  if (json_.rdbuf() != nullptr && !json_) throw_system_error("cannot write the JSON");
  if (text.rdbuf() != nullptr && !text) throw Error("cannot write the table");
}

}  // namespace gloo_rocm::bench
