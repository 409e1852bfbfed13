// The memory and CPU limits of the machine or container.
#pragma once

#include <cstdint>
#include <filesystem>

namespace driftfield::server {

// Both read control groups of version 1 or 2. `root` is where /proc and /sys are found.
std::int64_t GetMemoryLimit(const std::filesystem::path& root = "/");
int GetCpuLimit(const std::filesystem::path& root = "/");

// The bytes of this process that are in physical memory.
std::int64_t GetResidentBytes();

// Raises the calling thread's nice value by `niceness`. This is irreversible.
void LowerThreadPriority(int niceness);

}  // namespace driftfield::server
