// One rank of the network tests. It checks a few calls, says "ok", and stays until its input ends.

#include <algorithm>
#include <iostream>
#include <string>
#include <vector>

#include "gloo_rocm/gloo_rocm.h"

int main() try {
  auto comm = gloo_rocm::Communicator::from_environment();
  std::vector<int> numbers(270'000, comm.rank() + 1);
  comm.allreduce(std::span(numbers));
  const int total = comm.size() * (comm.size() + 1) / 2;

  const std::string announcement = "words that a wiretap can look for";
  std::string text = comm.rank() == 0 ? announcement : std::string(announcement.size(), ' ');
  comm.broadcast(std::span(text), 0);

  const bool is_right = std::ranges::count(numbers, total) == 270'000 && text == announcement;
  std::cout << (is_right ? "ok" : "wrong") << std::endl;
  std::cin.ignore();
  return 0;
} catch (const gloo_rocm::Error& error) {
  std::cout << error.what() << std::endl;
  return 1;
}
