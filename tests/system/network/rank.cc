// One rank of the network tests. It checks a few calls and says "ok". Then it carries out each line
// of its input, and stays until the input ends.

#include <algorithm>
#include <iostream>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "gloo_rocm/gloo_rocm.h"

namespace {

// "train 50 20" takes 50 steps, each with a pause of 20 ms and an allreduce of 1 MB.
int train(const std::string& command, gloo_rocm::Communicator& comm) {
  int steps = 0;
  int pause = 0;
  std::istringstream(command.substr(command.find(' '))) >> steps >> pause;
  std::vector<float> gradients(250'000);
  for (int step = 0; step < steps; ++step) {
    std::this_thread::sleep_for(std::chrono::milliseconds(pause));
    comm.allreduce(std::span(gradients));
  }
  return steps;
}

// Returns a number that shows the outcome.
int carry_out(const std::string& command, gloo_rocm::Communicator& comm) {
  if (command.starts_with("train ")) return train(command, comm);
  int number = 1;
  if (command == "shrink") comm = comm.shrink();
  if (command != "message") {
    comm.allreduce(std::span(&number, 1));
  } else if (comm.rank() == 0) {
    comm.send(std::span(&number, 1), 1);
    comm.recv(std::span(&number, 1), 1);
  } else {
    comm.recv(std::span(&number, 1), 0);
    comm.send(std::span(&++number, 1), 0);
  }
  return number;
}

}  // namespace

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
  for (std::string command; std::getline(std::cin, command);)
    std::cout << carry_out(command, comm) << std::endl;
  return 0;
} catch (const gloo_rocm::Error& error) {
  std::cout << error.what() << std::endl;
  return 1;
}
