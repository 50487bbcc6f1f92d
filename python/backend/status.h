// A group's statistics and status as plain Python values, of which _status.py makes its classes.
#pragma once

#include <torch/csrc/utils/pybind.h>

#include <chrono>

#include "python/backend/backend.h"

namespace gloo_rocm::pytorch {

pybind11::dict statistics_of(Backend& backend);
pybind11::tuple status_of(Backend& backend, std::chrono::milliseconds timeout);

}  // namespace gloo_rocm::pytorch
