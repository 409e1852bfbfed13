#include <atomic>
#include <fstream>
#include <optional>
#include <random>

#include "server/resources/admission.h"
#include "server/resources/machine.h"
#include "tests/server/helpers.h"

namespace driftfield::server {
namespace {

namespace fs = std::filesystem;

void NeverCancel() {}

void WaitForWaiterCount(const Budget& budget, int count) {
  while (budget.waiting() != count) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

TEST(Budget, GrantsUpToCapacity) {
  Budget budget(10, "the limit is 10");
  {
    Lease first(budget, 4);
    const Lease second(budget, 6);
    EXPECT_THAT([&] { first.Resize(5); },
                ThrowsErrorContaining(ErrorCode::kLimitExceeded, "the limit is 10"));
    EXPECT_EQ(first.amount(), 4);
    first.Resize(1);
    EXPECT_EQ(budget.used(), 7);
  }
  EXPECT_EQ(budget.used(), 0);
}

TEST(Budget, RejectsAmountAboveCapacity) {
  Budget budget(10, "too much");
  EXPECT_THAT([&] { Lease(budget, 11, NeverCancel); },
              ThrowsErrorContaining(ErrorCode::kLimitExceeded, "too much"));
}

TEST(Budget, GrantsInFifoOrder) {
  Budget budget(10, "");
  std::optional<Lease> held(std::in_place, budget, 5);
  std::vector<int> served;  // The leases cannot be held together, so they guard it.
  const auto request = [&](int amount) {
    const Lease lease(budget, amount, NeverCancel);
    served.push_back(amount);
  };
  std::thread large(request, 10);
  WaitForWaiterCount(budget, 1);
  std::thread small(request, 1);
  WaitForWaiterCount(budget, 2);
  EXPECT_FALSE(Lease(budget).TryResize(1));
  held.reset();
  large.join();
  small.join();
  EXPECT_THAT(served, testing::ElementsAre(10, 1));
}

TEST(Budget, CancelledWaiterUnblocksNext) {
  Budget budget(10, "");
  const Lease held(budget, 5);
  const auto cancel_when_second_waiter_arrives = [&] {
    if (budget.waiting() == 2) throw Error(ErrorCode::kCancelled, "gone");
  };
  std::jthread first([&] {
    EXPECT_THAT([&] { Lease(budget, 10, cancel_when_second_waiter_arrives); },
                ThrowsErrorContaining(ErrorCode::kCancelled, "gone"));
  });
  WaitForWaiterCount(budget, 1);
  const Lease second(budget, 5, NeverCancel);
  EXPECT_EQ(budget.used(), 10);
}

TEST(Budget, NeverExceedsCapacityUnderContention) {
  Budget budget(100, "");
  std::atomic<std::int64_t> held = 0;
  RunOnThreads(8, [&](int seed) {
    std::mt19937 random(seed);
    for (int round = 0; round < 300; ++round) {
      Lease lease(budget, 1 + random() % 60, NeverCancel);
      lease.TryResize(1 + random() % 60);
      EXPECT_LE(held += lease.amount(), 100);
      std::this_thread::yield();
      held -= lease.amount();
    }
  });
  EXPECT_EQ(budget.used(), 0);
  EXPECT_EQ(budget.waiting(), 0);
}

TEST(Admission, BudgetsSumToMemoryLimit) {
  const Admission admission({.memory = 1 << 30});
  EXPECT_EQ(admission.cache_bytes + admission.fit_memory.capacity() +
                admission.row_memory.capacity() + admission.upload_memory.capacity() +
                admission.evaluation_memory.capacity() + admission.download_memory.capacity(),
            1 << 30);
}

class Container : public testing::Test {
 protected:
  void Write(const fs::path& file, const std::string& text) {
    fs::create_directories((root_.path() / file).parent_path());
    std::ofstream(root_.path() / file) << text;
  }

  TemporaryDirectory root_;
};

TEST_F(Container, CgroupV2UsesSmallestLimit) {
  Write("proc/self/cgroup", "0::/lab/driftd\n");
  Write("sys/fs/cgroup/lab/memory.max", "1000000\n");
  Write("sys/fs/cgroup/lab/driftd/memory.max", "max\n");
  Write("sys/fs/cgroup/lab/cpu.max", "max 100000\n");
  Write("sys/fs/cgroup/lab/driftd/cpu.max", "50000 100000\n");
  EXPECT_EQ(GetMemoryLimit(root_.path()), 1000000);
  EXPECT_EQ(GetCpuLimit(root_.path()), 1);
}

TEST_F(Container, CgroupV1ReadsLimitsAtMountRoot) {
  Write("proc/self/cgroup", "4:memory:/docker/abc\n3:cpuset:/\n2:cpu,cpuacct:/docker/abc\n");
  Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "2000000\n");
  Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
  Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(GetMemoryLimit(root_.path()), 2000000);
  EXPECT_EQ(GetCpuLimit(root_.path()), 1);
}

TEST_F(Container, UsesMachineResourcesWithoutLimits) {
  const std::int64_t memory = GetMemoryLimit(root_.path());
  const int cores = GetCpuLimit(root_.path());
  Write("proc/self/cgroup", "4:memory:/\n2:cpu:/\n");
  Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  Write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  Write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(GetMemoryLimit(root_.path()), memory);
  EXPECT_EQ(GetCpuLimit(root_.path()), cores);
}

}  // namespace
}  // namespace driftfield::server
