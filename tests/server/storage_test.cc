#include <random>

#include "server/storage/cache.h"
#include "server/storage/model_file.h"
#include "server/storage/spool.h"
#include "tests/server/helpers.h"

namespace driftfield::server {
namespace {

namespace fs = std::filesystem;

TEST(Cache, EvictsTheLeastRecentlyUsedByBytes) {
  Cache<int> cache(100);
  cache.Insert("a", 1, std::make_shared<int>(1), 40);
  cache.Insert("b", 2, std::make_shared<int>(2), 40);
  const std::shared_ptr<const int> in_use = cache.Find("b", 2);
  cache.Find("a", 1);
  cache.Insert("c", 3, std::make_shared<int>(3), 60);
  EXPECT_NE(cache.Find("a", 1), nullptr);
  EXPECT_EQ(cache.Find("b", 2), nullptr);
  EXPECT_EQ(*in_use, 2);
  EXPECT_EQ(cache.usage().bytes, 100);
}

TEST(Cache, HitsOnlyForRequestedVersion) {
  Cache<int> cache(100);
  cache.Insert("a", 2, std::make_shared<int>(2), 10);
  cache.Insert("a", 1, std::make_shared<int>(1), 10);
  EXPECT_EQ(cache.Find("a", 1), nullptr);
  EXPECT_EQ(cache.Find("a", 3), nullptr);
  EXPECT_NE(cache.Find("a", 2), nullptr);
}

TEST(Cache, OversizeValueEvictsNothing) {
  Cache<int> cache(100);
  cache.Insert("a", 1, std::make_shared<int>(1), 10);
  cache.Insert("b", 2, std::make_shared<int>(2), 101);
  EXPECT_NE(cache.Find("a", 1), nullptr);
  EXPECT_EQ(cache.usage().entries, 1);
}

TEST(Cache, StaysConsistentAndBoundedUnderContention) {
  Cache<int> cache(200);
  RunOnThreads(8, [&](int seed) {
    std::mt19937 random(seed);
    for (int round = 0; round < 3000; ++round) {
      const int key = random() % 12, version = random() % 3;
      const std::string name = std::to_string(key);
      if (const auto found = cache.Find(name, version)) {
        EXPECT_EQ(*found, 10 * key + version);
        cache.Erase(name);
      } else {
        cache.Insert(name, version, std::make_shared<int>(10 * key + version), random() % 60);
      }
      EXPECT_LE(cache.usage().bytes, 200);
    }
  });
  for (int key = 0; key < 12; ++key) cache.Erase(std::to_string(key));
  EXPECT_EQ(cache.usage().bytes, 0);
}

TEST(ModelFile, RoundTripsAnyPayload) {
  for (unsigned size : {0, 1, 7, 240, 241, 100'000}) {
    const std::string payload = MakeRandomBytes(size, size);
    EXPECT_EQ(UnpackModelFile(PackModelFile(payload)), payload);
  }
}

TEST(ModelFile, DetectsBitFlipsAndTruncation) {
  const std::string file = PackModelFile(MakeRandomBytes(40, 1));
  for (std::size_t bit = 0; bit < 8 * file.size(); ++bit) {
    std::string damaged = file;
    damaged[bit / 8] ^= static_cast<char>(1 << bit % 8);
    EXPECT_THROW(UnpackModelFile(damaged), Error) << bit;
    EXPECT_THROW(UnpackModelFile(file.substr(0, bit / 8)), Error) << bit / 8;
  }
}

TEST(ModelFile, DistinguishesNewerFormatFromCorruption) {
  std::string file = PackModelFile("payload");
  file[8] = 2;
  EXPECT_THAT([&] { UnpackModelFile(file); },
              ThrowsErrorContaining(ErrorCode::kFailedPrecondition, "format 2"));
}

TEST(Spool, RoundTripsInUnlinkedFileWithinBudget) {
  const TemporaryDirectory directory;
  Budget scratch(3000, "no scratch");
  auto spool = MakeFileSpool(directory.path(), scratch);
  const std::string first = MakeRandomBytes(1000, 1), second = MakeRandomBytes(2000, 2);
  spool->Write(std::as_bytes(std::span(first)));
  const std::uint64_t offset = spool->Write(std::as_bytes(std::span(second)));
  EXPECT_THAT([&] { spool->Write(std::as_bytes(std::span(first))); },
              ThrowsErrorContaining(ErrorCode::kLimitExceeded, "no scratch"));

  std::string read(second.size(), 0);
  spool->Read(offset, std::as_writable_bytes(std::span(read)));
  EXPECT_EQ(read, second);
  EXPECT_TRUE(fs::is_empty(directory.path()));
  spool.reset();
  EXPECT_EQ(scratch.used(), 0);
}

}  // namespace
}  // namespace driftfield::server
