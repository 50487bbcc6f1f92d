// What every store must do. All ranks of a group, threads or processes, run a case at once, each
// with its own handle on one store, and meet only through that store.
//
// A store may show one rank's changes to the others late, so long as it shows them in order. No two
// cases share a key, so one store can serve them all, once each. It must stay open until every rank
// has finished.
#pragma once

#include <chrono>
#include <stdexcept>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "gloo_rocm/store.h"

namespace gloo_rocm::store_suite {

using namespace std::chrono_literals;

inline std::string key_of(const std::string& name, int rank) {
  return name + "." + std::to_string(rank);
}

/// Returns when this rank can see all that the others did before they came here.
inline void meet(Store& store, int rank, int size, const std::string& name) {
  store.set(key_of("meet." + name, rank), "here");
  for (int other = 0; other < size; ++other) {
    if (store.wait(key_of("meet." + name, other), 60s)) continue;
    throw std::runtime_error("rank " + std::to_string(other) + " did not reach " + name);
  }
}

inline void every_rank_reads_what_every_rank_wrote(Store& store, int rank, int size) {
  store.set(key_of("card", rank), key_of("from", rank));
  for (int other = 0; other < size; ++other) {
    EXPECT_TRUE(store.wait(key_of("card", other), 60s));
    EXPECT_EQ(store.get(key_of("card", other)), key_of("from", other));
  }
}

inline void values_are_any_bytes_and_replace_each_other(Store& store, int rank, int size) {
  const std::string values[] = {std::string(6 << 20, 'x'), std::string("\0\xff\r\n%s", 6), ""};
  for (int step = 0; const std::string& value : values) {
    if (rank == size - 1) store.set("bytes", value);
    meet(store, rank, size, key_of("bytes.written", step));
    EXPECT_TRUE(store.wait("bytes", 0ms));
    EXPECT_TRUE(store.get("bytes") == value) << "step " << step;
    meet(store, rank, size, key_of("bytes.read", step++));
  }
}

inline void keys_of_any_shape_stay_apart(Store& store, int rank, int size) {
  const std::string long_key(5000, 'k');
  const std::vector<std::string> keys = {
      "",    ".",  "..", "a/b",  "/a/b",         "a_b",         "A_b",
      "a b", "%s", "*",  "{a}b", long_key + "1", long_key + "2"};
  if (rank == 0) {
    for (const std::string& key : keys) store.set(key, "of " + key);
  }
  meet(store, rank, size, "shapes");
  for (const std::string& key : keys) EXPECT_EQ(store.get(key), "of " + key);
}

inline void a_wait_gives_up_on_time_and_the_store_stays_usable(Store& store, int rank, int size) {
  meet(store, rank, size, "late.started");
  const auto start = std::chrono::steady_clock::now();
  EXPECT_FALSE(store.wait("late", 20ms));
  EXPECT_GE(std::chrono::steady_clock::now() - start, 20ms);
  EXPECT_LT(std::chrono::steady_clock::now() - start, 5s);
  meet(store, rank, size, "late.given_up");
  if (rank == 0) store.set("late", "value");
  EXPECT_TRUE(store.wait("late", 60s));
  EXPECT_EQ(store.get("late"), "value");
}

inline void an_endless_wait_ends_when_the_key_comes(Store& store, int rank, int size) {
  meet(store, rank, size, "endless");
  if (rank == 0) {
    EXPECT_FALSE(store.wait("endless", 10ms));
    store.set("endless", "value");
  }
  EXPECT_TRUE(store.wait("endless", std::chrono::milliseconds::max()));
  EXPECT_EQ(store.get("endless"), "value");
}

inline void a_removed_key_is_gone_until_it_is_set_again(Store& store, int rank, int size) {
  if (rank == 0) store.set("removed", "first");
  EXPECT_TRUE(store.wait("removed", 60s));
  meet(store, rank, size, "removed.seen");
  if (rank == size - 1) {
    store.remove("removed");
    store.remove("removed");
  }
  meet(store, rank, size, "removed.done");
  EXPECT_FALSE(store.wait("removed", 0ms));
  EXPECT_EQ(store.get("removed"), "");
  meet(store, rank, size, "removed.missed");
  if (rank == 0) store.set("removed", "second");
  EXPECT_TRUE(store.wait("removed", 60s));
  EXPECT_EQ(store.get("removed"), "second");
}

inline void a_reader_never_sees_part_of_a_value(Store& store, int rank, int size) {
  const std::string values[] = {std::string(50'000, 'a'), std::string(90'000, 'b')};
  if (rank == 0) store.set("whole", values[0]);
  meet(store, rank, size, "whole");
  if (rank == 0) {
    for (int i = 0; i < 50; ++i) store.set("whole", values[i % 2]);
    store.set("whole.done", "");
  }
  const auto end = std::chrono::steady_clock::now() + 60s;
  while (!store.wait("whole.done", 0ms)) {
    const std::string value = store.get("whole");
    ASSERT_TRUE(value == values[0] || value == values[1]) << value.size() << " bytes";
    ASSERT_LT(std::chrono::steady_clock::now(), end);
  }
  EXPECT_TRUE(store.get("whole") == values[1]);
}

struct Case {
  const char* name;
  void (*run)(Store& store, int rank, int size);
};

inline constexpr Case kCases[] = {
    {"EveryRankReadsWhatEveryRankWrote", every_rank_reads_what_every_rank_wrote},
    {"ValuesAreAnyBytesAndReplaceEachOther", values_are_any_bytes_and_replace_each_other},
    {"KeysOfAnyShapeStayApart", keys_of_any_shape_stay_apart},
    {"AWaitGivesUpOnTimeAndTheStoreStaysUsable",
     a_wait_gives_up_on_time_and_the_store_stays_usable},
    {"AnEndlessWaitEndsWhenTheKeyComes", an_endless_wait_ends_when_the_key_comes},
    {"ARemovedKeyIsGoneUntilItIsSetAgain", a_removed_key_is_gone_until_it_is_set_again},
    {"AReaderNeverSeesPartOfAValue", a_reader_never_sees_part_of_a_value}};

}  // namespace gloo_rocm::store_suite
