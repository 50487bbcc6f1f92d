// Gives each rank one of the root's inputs. Only the root needs those.
#pragma once

#include <memory>

#include "gloo/compat/options.h"

namespace gloo {

class ScatterOptions : public compat::Options {
 public:
  explicit ScatterOptions(const std::shared_ptr<Context>& context)
      : Options(compat::Collective::scatter, context) {}

  using Options::setInputs;
  using Options::setOutput;
  using Options::setRoot;
};

inline void scatter(ScatterOptions& options) {
  run_collective(options);
}

}  // namespace gloo
