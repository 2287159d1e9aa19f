#include "cluster/placement.h"

#include "cluster/view.h"
#include "support/fixtures.h"

namespace headrace::testing {
namespace {

constexpr uint64_t kStripes = 60'000;

Placement placement_of(const std::vector<uint64_t>& weights) {
  Placement placement;
  for (const uint64_t weight : weights)
    placement.add(fmt::format("node-{}:7340", placement.size()), weight);
  return placement;
}

uint64_t stripe_numbered(uint64_t number) { return Striping{7, 1}.stripe_at(number); }

TEST(Placement, SharesOutByWeight) {
  const Placement placement = placement_of({kGiB, 2 * kGiB, 3 * kGiB});
  std::array<double, 3> shares{};
  for (uint64_t i = 0; i < kStripes; ++i)
    shares[placement.rank(stripe_numbered(i), 1).at(0)] += 1.0 / kStripes;
  for (size_t node = 0; node < 3; ++node) EXPECT_NEAR(shares[node], (node + 1) / 6.0, 0.01);
}

TEST(Placement, ANewNodeTakesItsShareAndMovesNothingElse) {
  const Placement three = placement_of({5, 5, 5});
  const Placement four = placement_of({5, 5, 5, 5});
  double moved = 0;
  for (uint64_t i = 0; i < kStripes; ++i) {
    std::vector<size_t> after = four.rank(stripe_numbered(i), 4);
    if (after.front() == 3) moved += 1.0 / kStripes;
    std::erase(after, 3);
    ASSERT_EQ(after, three.rank(stripe_numbered(i), 4));
    ASSERT_EQ(after, four.rank(stripe_numbered(i), 3, [](size_t node) { return node != 3; }));
  }
  EXPECT_NEAR(moved, 0.25, 0.01);
}

TEST(Placement, TheFirstFewAreTheStartOfTheWholeRank) {
  std::vector<uint64_t> weights;
  while (weights.size() < 200) weights.push_back(1 + weights.size() % 7);
  const Placement placement = placement_of(weights);
  for (uint64_t i = 0; i < 300; ++i) {
    std::vector<size_t> all = placement.rank(stripe_numbered(i), weights.size());
    all.resize(2);
    ASSERT_EQ(placement.rank(stripe_numbered(i), 2), all);
  }
}

// Nodes and clients of different releases must agree, or each would fetch all data anew.
TEST(Placement, IsFrozen) {
  const Placement placement = placement_of({1, 1, 2, 3, 5});
  const Striping striping = Striping::of({"data/0.tar", kGiB});
  std::string owners;
  for (uint64_t i = 0; i < 24; ++i)
    owners += std::to_string(placement.rank(striping.stripe_at(i * kLargestStripe), 1).at(0));
  EXPECT_EQ(owners, "430403344034343044324444");
}

TEST(Striping, GrowsWithTheObjectAndCutsAtItsBorders) {
  const auto bytes_for = [](uint64_t size) { return Striping::of({"a", size}).bytes; };
  EXPECT_THAT((std::array{bytes_for(256 * kKiB), bytes_for(kMiB), bytes_for(100 * kMiB),
                          bytes_for(100 * kGiB)}),
              ElementsAre(0, 128 * kKiB, kMiB, 4 * kMiB));
  EXPECT_EQ(Striping::of({"_hr/kept/0123", kGiB}).bytes, 0U);
  std::vector<std::pair<uint64_t, uint64_t>> parts;
  Striping{0, 10}.cut(5, 25, [&](uint64_t from, uint64_t size) { parts.emplace_back(from, size); });
  EXPECT_THAT(parts, ElementsAre(std::pair(5, 5), std::pair(10, 10), std::pair(20, 10)));
}

TEST(ClusterView, TranslatesBetweenOriginsAndExports) {
  const ClusterView view = ClusterView::decode(
      ClusterView{.exports = {{"a", "s3://bucket/data"}, {"web", "http://host/x/"}}}.encode());
  EXPECT_EQ(view.path_of("s3://bucket/data/0.tar"), "a/0.tar");
  EXPECT_EQ(view.path_of("s3://bucket/data"), "a");
  EXPECT_EQ(view.path_of("s3://bucket/database/0.tar"), std::nullopt);
  EXPECT_EQ(view.path_of("http://host/x/a%20b"), "web/a b");
  EXPECT_EQ(view.url_of("web/a b"), "http://host/x/a%20b");
  EXPECT_EQ(view.url_of("a"), "s3://bucket/data");
  EXPECT_EQ(view.url_of("other/0.tar"), "");
}

TEST(ClusterView, RefusesAnAddressThatWouldBreakARequest) {
  for (const char* address : {"a b:1", "a\r\nx:1", "user@host:1", "host/x:1", ":1", "host:x"}) {
    const std::string bytes = ClusterView{.members = {{address}}}.encode();
    EXPECT_THAT(error_from(ErrorKind::kData, [&] { ClusterView::decode(bytes); }),
                HasSubstr("HOST:PORT"));
  }
}

}  // namespace
}  // namespace headrace::testing
