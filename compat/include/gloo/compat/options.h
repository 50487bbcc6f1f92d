// The setters of the function-style collectives. Each options class makes public the setters
// that it has in Gloo.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "gloo/compat/chrono.h"
#include "gloo/compat/request.h"

namespace gloo {
namespace compat {

/// Counts are in elements. A setter replaces what it has set before.
class Options {
 public:
  /// Calls match by their kind and tag, so threads may start those that differ in any order.
  void setTag(std::uint32_t tag) { request_.tag = tag; }

  void setTimeout(std::chrono::milliseconds timeout) {
    request_.timeout = timeout == transport::kUnsetTimeout ? context_->getTimeout() : timeout;
  }

  friend void run_collective(const Options& options) {
    options.context_->connected().run(options.request_);
  }

 protected:
  using Func = std::function<Combine>;
  using Unbound = std::unique_ptr<transport::UnboundBuffer>;

  Options(Collective collective, const std::shared_ptr<Context>& context)
      : context_(context), request_(collective, context) {}

  void setRoot(int root) { request_.root = root; }

  /// The function is given whole, aligned elements, with `out` perhaps the same as `a`. It must be
  /// commutative, and may run on any thread.
  void setReduceFunction(Func function) { request_.function = std::move(function); }

  /// A hint that changes nothing.
  void setMaxSegmentSize(std::size_t /*bytes*/) {}

  template <class T>
  void setInput(T* ptr, std::size_t elements) {
    setInputs(&ptr, 1, elements);
  }
  template <class T>
  void setInput(Unbound buffer) {
    set<T>(request_.inputs, {Memory(std::move(buffer))});
  }
  template <class T>
  void setInputs(T** ptrs, std::size_t length, std::size_t elements) {
    set<T>(request_.inputs, memory_at(ptrs, length, elements));
  }
  template <class T>
  void setInputs(std::vector<T*> ptrs, std::size_t elements) {
    setInputs(ptrs.data(), ptrs.size(), elements);
  }
  template <class T>
  void setInputs(std::vector<Unbound> buffers) {
    set<T>(request_.inputs, adopt(std::move(buffers)));
  }

  template <class T>
  void setOutput(T* ptr, std::size_t elements) {
    setOutputs(&ptr, 1, elements);
  }
  template <class T>
  void setOutput(Unbound buffer) {
    set<T>(request_.outputs, {Memory(std::move(buffer))});
  }
  template <class T>
  void setOutputs(T** ptrs, std::size_t length, std::size_t elements) {
    static_assert(!std::is_const<T>::value, "an output must be writable");
    set<T>(request_.outputs, memory_at(ptrs, length, elements));
  }
  template <class T>
  void setOutputs(std::vector<T*> ptrs, std::size_t elements) {
    setOutputs(ptrs.data(), ptrs.size(), elements);
  }
  template <class T>
  void setOutputs(std::vector<Unbound> buffers) {
    set<T>(request_.outputs, adopt(std::move(buffers)));
  }

  // For the collectives that take a count for each rank.

  template <class T, class Count>
  void set_input_shares(Memory memory, const std::vector<Count>& counts) {
    request_.input_shares = bytes_of_each<T>(counts);
    set<T>(request_.inputs, {std::move(memory)});
  }
  template <class T, class Count>
  void set_output_shares(Memory memory, const std::vector<Count>& counts) {
    request_.output_shares = bytes_of_each<T>(counts);
    set<T>(request_.outputs, {std::move(memory)});
  }
  template <class T, class Count>
  static Memory sum_of_shares(T* ptr, const std::vector<Count>& counts) {
    std::size_t bytes = 0;
    for (const Count count : counts) bytes += bytes_of<T>(count);
    return {ptr, bytes};
  }

 private:
  template <class T>
  void set(std::vector<Memory>& side, std::vector<Memory> memory) {
    side = std::move(memory);
    request_.element = element_of<T>();
  }

  static std::vector<Memory> adopt(std::vector<Unbound> buffers) {
    std::vector<Memory> all;
    all.reserve(buffers.size());
    for (Unbound& buffer : buffers) all.emplace_back(std::move(buffer));
    return all;
  }

  std::shared_ptr<Context> context_;
  Request request_;
};

/// The options of allgatherv and gatherv.
class UnevenGatherOptions : public Options {
 public:
  using Options::setInput;

  template <class T>
  void setOutput(T* ptr, const std::vector<std::size_t>& elementsPerRank) {
    set_output_shares<T>(sum_of_shares(ptr, elementsPerRank), elementsPerRank);
  }
  template <class T>
  void setOutput(Unbound buffer, const std::vector<std::size_t>& elementsPerRank) {
    set_output_shares<T>(Memory(std::move(buffer)), elementsPerRank);
  }

 protected:
  using Options::Options;
};

}  // namespace compat
}  // namespace gloo
