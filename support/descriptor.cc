#include "support/descriptor.h"

#include <sys/resource.h>
#include <unistd.h>

#include <system_error>

#include "gloo_rocm/error.h"
#include "support/text.h"

namespace gloo_rocm {

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

std::string describe_errno(int code) {
  std::string words = std::generic_category().message(code);
  rlimit limit{};
  if (code == EMFILE && ::getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    words += concat(" (the limit is ", limit.rlim_cur, "; raise it with ulimit -n)");
  }
  return words;
}

void throw_system_error(std::string_view what, int code) {
  throw Error(concat(what, ": ", describe_errno(code)));
}

}  // namespace gloo_rocm
