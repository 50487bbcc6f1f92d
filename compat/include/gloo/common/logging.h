// The macros for checks and for the log, under the name by which most programs include them.
#pragma once

#include "gloo/common/enforce.h"
#include "gloo/common/error.h"
#include "gloo/common/log.h"
