// Checks of arguments that throw EnforceNotMet. What follows the condition, or the two values, is
// the message, and is evaluated only if the check fails.
#pragma once

#include <climits>
#include <exception>
#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "gloo/common/string.h"

namespace gloo {

/// Not a gloo::Exception, so handlers for failures of the group do not catch it.
class EnforceNotMet : public std::exception {
 public:
  EnforceNotMet(const char* file, int line, const char* condition, const std::string& message)
      : messages_(std::make_shared<const std::vector<std::string>>(
            1, MakeString("[enforce fail at ", file, ":", line, "] ", condition, ". ", message))) {}

  std::string msg() const { return messages_->front(); }
  const std::vector<std::string>& msg_stack() const { return *messages_; }
  const char* what() const noexcept override { return messages_->front().c_str(); }

 private:
  std::shared_ptr<const std::vector<std::string>> messages_;
};

namespace compat {

/// Null if the values are so related, and otherwise their text. Each is evaluated once, and a
/// temporary that it refers to lasts until the check is over.
template <class Relation, class Left, class Right>
std::unique_ptr<std::string> unless_related(const Left& left, const Right& right) {
  if (Relation()(left, right)) return nullptr;
  return std::make_unique<std::string>(MakeString(left, " vs ", right, ". "));
}

}  // namespace compat
}  // namespace gloo

#define GLOO_ENFORCE(condition, ...)                                \
  do {                                                              \
    if (!(condition))                                               \
      throw ::gloo::EnforceNotMet(__FILE__, __LINE__, #condition,   \
                                  ::gloo::MakeString(__VA_ARGS__)); \
  } while (false)

#define GLOO_COMPAT_ENFORCE(relation, text, left, right, ...)                                    \
  do {                                                                                           \
    if (const auto gloo_values = ::gloo::compat::unless_related<::std::relation<>>(left, right)) \
      throw ::gloo::EnforceNotMet(__FILE__, __LINE__, text,                                      \
                                  *gloo_values + ::gloo::MakeString(__VA_ARGS__));               \
  } while (false)

#define GLOO_ENFORCE_EQ(a, b, ...) GLOO_COMPAT_ENFORCE(equal_to, #a " == " #b, a, b, __VA_ARGS__)
#define GLOO_ENFORCE_NE(a, b, ...) \
  GLOO_COMPAT_ENFORCE(not_equal_to, #a " != " #b, a, b, __VA_ARGS__)
#define GLOO_ENFORCE_LE(a, b, ...) GLOO_COMPAT_ENFORCE(less_equal, #a " <= " #b, a, b, __VA_ARGS__)
#define GLOO_ENFORCE_LT(a, b, ...) GLOO_COMPAT_ENFORCE(less, #a " < " #b, a, b, __VA_ARGS__)
#define GLOO_ENFORCE_GE(a, b, ...) \
  GLOO_COMPAT_ENFORCE(greater_equal, #a " >= " #b, a, b, __VA_ARGS__)
#define GLOO_ENFORCE_GT(a, b, ...) GLOO_COMPAT_ENFORCE(greater, #a " > " #b, a, b, __VA_ARGS__)
