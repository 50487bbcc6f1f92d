// A matcher for a call that must fail with a message that says certain things.
#pragma once

#include <gmock/gmock.h>

#include "gloo_rocm/error.h"

namespace gloo_rocm {

template <class Exception = InvalidArgument, class... Phrases>
auto throws_saying(Phrases... phrases) {
  return testing::ThrowsMessage<Exception>(testing::AllOf(testing::HasSubstr(phrases)...));
}

}  // namespace gloo_rocm
