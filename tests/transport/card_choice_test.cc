#include <fstream>

#include <gmock/gmock.h>

#include "tests/fixtures/temporary_directory.h"
#include "tests/fixtures/throws.h"
#include "transport/fabric/fabric.h"

namespace gloo_rocm {
namespace {

Card rdma_card(const std::string& name, std::uint64_t gigabits = 400) {
  Card card;
  card.name = name;
  card.network = "IB-0xfe80";
  card.bits_per_second = gigabits * 1'000'000'000;
  card.is_rdma = true;
  return card;
}

std::string selected_by(std::string_view selection) {
  const std::vector cards{rdma_card("mlx5_0"), rdma_card("mlx5_1"), rdma_card("mlx5_10"),
                          rdma_card("bnxt_re0", 25)};
  return join(select_cards("CARDS", selection, cards), " ",
              [](const Card& card) { return card.name; });
}

TEST(CardSelection, TakesTheFastestCardsByDefault) {
  EXPECT_EQ(selected_by(""), "mlx5_0 mlx5_1 mlx5_10");
  EXPECT_EQ(selected_by(" ,"), "mlx5_0 mlx5_1 mlx5_10");
}

TEST(CardSelection, TakesNamesPrefixesAndExclusionsAsPeopleTypeThem) {
  EXPECT_EQ(selected_by("mlx5_1"), "mlx5_1");
  EXPECT_EQ(selected_by(" MLX5_0 , bnxt;\r\n"), "mlx5_0 bnxt_re0");
  EXPECT_EQ(selected_by("mlx5,^mlx5_1"), "mlx5_0 mlx5_10");
  EXPECT_EQ(selected_by("^mlx5_0,bnxt"), "mlx5_1 mlx5_10");
  EXPECT_EQ(selected_by("^ mlx5"), "bnxt_re0");
  EXPECT_EQ(selected_by("=mlx5,=mlx5_10"), "mlx5_10");
}

TEST(CardSelection, RefusesAnExclusionWithoutAName) {
  EXPECT_THAT_CALL([] { selected_by("mlx5,^ mlx5_1"); }, throws_saying("is not valid"));
}

TEST(CardSelection, ThatPicksNothingListsTheCards) {
  EXPECT_THAT_CALL([] { selected_by("mxl5"); },
                   throws_saying("CARDS=mxl5 matches no card", "mlx5_10, bnxt_re0."));
}

// Two NUMA nodes. The first has two host bridges, one of which has two cards under one switch.
class CardOrder : public testing::Test {
 protected:
  std::filesystem::path device(const std::string& place, int numa_node) const {
    const std::filesystem::path path = directory_.path() + "/" + place;
    std::filesystem::create_directories(path);
    std::ofstream(path / "numa_node") << numa_node << '\n';
    return path;
  }

  std::vector<Card> cards() const {
    std::vector all{rdma_card("a"), rdma_card("b"), rdma_card("c"), rdma_card("d")};
    all[0].pci_path = device("pci80/80:01.1/81:00.0", 1);
    all[1].pci_path = device("pci00/00:01.1/01:00.0/02:01.0/04:00.0", 0);
    all[2].pci_path = device("pci00/00:01.1/01:00.0/02:02.0/05:00.0", 0);
    all[3].pci_path = device("pci20/20:01.1/21:00.0", 0);
    return all;
  }

  // The cards of a rank's first two rails.
  static std::string rails_of(const Fabric& fabric, const std::string& network = "") {
    const Endpoint local = Endpoint::parse("127.0.0.1", 0).value();
    return fabric.choose(0, local, network).first.name +
           fabric.choose(1, local, network).first.name;
  }

  TemporaryDirectory directory_;
};

TEST_F(CardOrder, GoesByTheSwitchAndThenByTheNumaNode) {
  const auto order = [&](const std::filesystem::path& gpu, int skipped) {
    return join(order_cards(cards(), gpu, skipped), "", [](const Card& card) { return card.name; });
  };
  const std::filesystem::path under_switch = device("pci00/00:01.1/01:00.0/02:00.0/03:00.0", 0);
  EXPECT_EQ(order(under_switch, 0), "bcda");
  EXPECT_EQ(order(under_switch, 1), "cbda");
  EXPECT_EQ(order(device("pci20/20:03.1/25:00.0", 0), 0), "dbca");
  EXPECT_EQ(order(device("pcic0/c0:01.1/c1:00.0", 1), 0), "abcd");
}

TEST_F(CardOrder, SpreadsTheRanksOfAHostUntilTheGpuIsKnown) {
  Fabric fabric(cards());
  fabric.place({.local_rank = 1, .local_size = 2, .cards_per_rank = 2});
  EXPECT_EQ(rails_of(fabric), "cd");
  fabric.prefer_gpu(device("pci00/00:01.1/01:00.0/02:00.0/03:00.0", 0));
  EXPECT_EQ(rails_of(fabric), "bc");
}

TEST_F(CardOrder, GivesNeighbouringRanksOneCardIfThereAreTooFew) {
  const auto cards_of_ranks = [&](int ranks) {
    std::string names;
    Fabric fabric(cards());
    for (int rank = 0; rank < ranks; ++rank) {
      fabric.place({.local_rank = rank, .local_size = ranks});
      names += rails_of(fabric).front();
    }
    return names;
  };
  EXPECT_EQ(cards_of_ranks(8), "aabbccdd");
  EXPECT_EQ(cards_of_ranks(4), "abcd");
  EXPECT_EQ(cards_of_ranks(3), "abc");
}

// Another card would cost the rank another endpoint.
TEST_F(CardOrder, StaysAsItIsForAGpuToWhichNoCardIsNearer) {
  Fabric fabric(cards());
  fabric.place({.local_rank = 5, .local_size = 8});
  EXPECT_EQ(rails_of(fabric), "cc");
  fabric.prefer_gpu(device("pcic0/c0:01.1/c1:00.0", 2));
  EXPECT_EQ(rails_of(fabric), "cc");
}

TEST_F(CardOrder, GivesWayToACardOnThePeersNetwork) {
  std::vector<Card> all = cards();
  all[3].network = "IB-0xfe81";
  const Fabric fabric(all);
  EXPECT_EQ(rails_of(fabric, "IB-0xfe80"), "aa");
  EXPECT_EQ(rails_of(fabric, "IB-0xfe81"), "dd");
  EXPECT_EQ(rails_of(fabric, "another"), "aa");
}

}  // namespace
}  // namespace gloo_rocm
