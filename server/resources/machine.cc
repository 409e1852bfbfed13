#include "server/resources/machine.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

namespace driftfield::server {
namespace {

namespace fs = std::filesystem;

// The process's control groups and all their parents: the smallest limit applies.
std::vector<fs::path> ListCgroupDirectories(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> directories;
  std::ifstream groups(root / "proc/self/cgroup");
  std::string number, controllers, group;
  while (std::getline(groups, number, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, group)) {
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) {
      continue;
    }
    fs::path directory = root / "sys/fs/cgroup" / (unified ? "" : controller);
    directories.push_back(directory);
    for (const fs::path& part : fs::path(group).relative_path())
      directories.push_back(directory /= part);
  }
  return directories;
}

// Empty where the file is missing or begins with "max".
std::vector<std::int64_t> ReadNumbers(const fs::path& file) {
  std::vector<std::int64_t> numbers;
  std::ifstream input(file);
  for (std::int64_t number = 0; input >> number;) numbers.push_back(number);
  return numbers;
}

}  // namespace

std::int64_t GetMemoryLimit(const fs::path& root) {
  std::int64_t bytes = std::int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  for (const fs::path& directory : ListCgroupDirectories(root, "memory")) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      for (std::int64_t limit : ReadNumbers(directory / file)) bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

int GetCpuLimit(const fs::path& root) {
  cpu_set_t allowed;
  std::int64_t cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                           ? CPU_COUNT(&allowed)
                           : sysconf(_SC_NPROCESSORS_ONLN);
  for (const fs::path& directory : ListCgroupDirectories(root, "cpu")) {
    std::vector<std::int64_t> numbers;  // A quota and its period.
    for (const char* file : {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
      for (std::int64_t number : ReadNumbers(directory / file)) numbers.push_back(number);
    }
    if (numbers.size() == 2 && numbers[0] > 0 && numbers[1] > 0) {
      cores = std::min(cores, (numbers[0] + numbers[1] - 1) / numbers[1]);
    }
  }
  return static_cast<int>(cores);
}

std::int64_t GetResidentBytes() {
  const std::vector<std::int64_t> page_counts = ReadNumbers("/proc/self/statm");
  return page_counts.size() > 1 ? page_counts[1] * sysconf(_SC_PAGESIZE) : 0;
}

void LowerThreadPriority(int niceness) {
  if (niceness == 0) return;
  // On Linux niceness belongs to a thread, and the process's ID names its first thread.
  setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, getpid()) + niceness);
}

}  // namespace driftfield::server
