// The whole API of gloo_rocm. Start reading at communicator.h.
#pragma once

#include "gloo_rocm/buffer.h"
#include "gloo_rocm/calls.h"
#include "gloo_rocm/communicator.h"
#include "gloo_rocm/completion_queue.h"
#include "gloo_rocm/error.h"
#include "gloo_rocm/float16.h"
#include "gloo_rocm/float8.h"
#include "gloo_rocm/log.h"
#include "gloo_rocm/options.h"
#include "gloo_rocm/reduction.h"
#include "gloo_rocm/shares.h"
#include "gloo_rocm/store.h"
#include "gloo_rocm/types.h"
#include "gloo_rocm/version.h"
#include "gloo_rocm/work.h"
