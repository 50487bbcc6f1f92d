// Lets <gloo/hip.h> compile in a CUDA build, so that the Hip* algorithms can run on NVIDIA's GPUs.
#pragma once

#include "gloo_rocm/hip/runtime.h"
