// Prints the table of costs for docs/algorithms.md.

#include <cstdio>

#include "tests/gloo_rocm/plan/cost_table.h"

int main() {
  std::fputs(gloo_rocm::cost_table().c_str(), stdout);
}
