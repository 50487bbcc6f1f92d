#include "rendezvous/application.h"

#include <gtest/gtest.h>

namespace gloo_rocm {
namespace {

TEST(Refusal, NeverPassesForTheReadersOwnFinding) {
  const auto read_from = [](int sender) {
    WireReader reader(encode_refusal({Failure::Kind::peer, "rank 2 has died", 2}, sender));
    EXPECT_EQ(reader.get<Answer>(), Answer::refusal);
    return read_refusal(reader);
  };
  EXPECT_TRUE(read_from(0).is_hearsay());
  EXPECT_THROW(read_from(-1), ConnectionError);
}

}  // namespace
}  // namespace gloo_rocm
