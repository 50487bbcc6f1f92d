// Batches of enqueued messages, made from a list that all ranks of a test share.
#pragma once

#include <list>
#include <vector>

#include "tests/gloo_rocm/hip/messages.h"
#include "tests/gloo_rocm/hip/poison.h"

namespace gloo_rocm {

/// Too long for one channel, and short enough for any ring.
inline constexpr std::size_t kOnAllChannels = 70'001;

struct PlannedMessage {
  int from;
  int to;
  std::size_t bytes;
};

/// Each rank sends a message of each size to the next rank.
inline std::vector<PlannedMessage> round_a_ring(int ranks, const std::vector<std::size_t>& sizes) {
  std::vector<PlannedMessage> plan;
  for (const std::size_t bytes : sizes) {
    for (int from = 0; from < ranks; ++from) plan.push_back({from, (from + 1) % ranks, bytes});
  }
  return plan;
}

/// Each rank sends a message of about each size to every rank, itself included.
inline std::vector<PlannedMessage> all_to_all(int ranks, const std::vector<std::size_t>& sizes) {
  std::vector<PlannedMessage> plan;
  for (const std::size_t bytes : sizes) {
    for (int pair = 0; pair < ranks * ranks; ++pair)
      plan.push_back({pair / ranks, pair % ranks, bytes + pair});
  }
  return plan;
}

/// One rank's ends of the planned messages, on stream 0. It lists the receives first, which would
/// wait for ever if the messages ran in that order.
class TestBatch {
 public:
  TestBatch(GpuRank& gpu, const std::vector<PlannedMessage>& plan) : gpu_(gpu) {
    add(gpu.comm(), plan);
  }

  void add(Communicator& comm, const std::vector<PlannedMessage>& plan) {
    for (const auto& [from, to, bytes] : plan) {
      ++seed_;
      if (to == comm.rank()) {
        End& end = receives_.emplace_back(gpu_, reference::Bytes(bytes), seed_);
        messages_.insert(messages_.begin() + (std::ssize(receives_) - 1),
                         BatchedMessage::recv(comm, end.data.all(), from));
      }
      if (from == comm.rank()) {
        End& end = sends_.emplace_back(gpu_, payload(bytes, seed_), seed_);
        messages_.push_back(BatchedMessage::send(comm, end.data.all(), to));
      }
    }
  }

  const std::vector<BatchedMessage>& messages() const { return messages_; }
  void enqueue(const CallOptions& options = {}) const { enqueue_batch(messages_, options); }

  /// Gives every send another payload. All ranks call it equally often.
  void renew() {
    gpu_.drain();
    for (End& end : receives_) end.seed += seed_;
    for (End& end : sends_) end.data.write(payload(end.data.all().count(), end.seed += seed_));
  }

  void expect_payloads() {
    for (End& end : receives_)
      EXPECT_TRUE(is_payload(end.data.read(), end.seed)) << "message " << end.seed;
  }

  void expect_poison() {
    for (End& end : receives_)
      EXPECT_TRUE(is_poisoned(DataType::uint8, end.data.read())) << "message " << end.seed;
  }

 private:
  struct End {
    End(GpuRank& gpu, const reference::Bytes& bytes, int its_seed)
        : data(gpu.upload(bytes)), seed(its_seed) {}

    GpuArray data;
    int seed;
  };

  GpuRank& gpu_;
  int seed_ = 0;
  std::list<End> receives_;
  std::list<End> sends_;
  std::vector<BatchedMessage> messages_;
};

/// Runs the planned messages as one batch on each rank, and checks them.
inline void exchange_in_a_batch(GpuRank& gpu, const std::vector<PlannedMessage>& plan) {
  gpu.reuse_memory();
  TestBatch batch(gpu, plan);
  batch.enqueue();
  batch.expect_payloads();
  gpu.comm().synchronize();
}

}  // namespace gloo_rocm
