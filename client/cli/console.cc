#include "client/cli/console.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <string>

#include "client/tables/text.h"
#include "driftfield/types.h"

namespace driftfield::cli {
namespace {

using Clock = std::chrono::steady_clock;

std::mutex mutex;  // Guards next_redraw_time and is_bar_visible.
Clock::time_point next_redraw_time;
bool is_bar_visible = false;

}  // namespace

void PrintNotice(std::string_view text) {
  ClearProgress();
  std::fputs(fmt::format("drift: {}\n", tables::EscapeText(text)).c_str(), stderr);
}

void ShowProgress(std::string_view stage, double fraction) {
  constexpr int kBarWidth = 30;
  static const bool is_terminal = isatty(STDERR_FILENO);
  if (!is_terminal) return;
  const std::lock_guard lock(mutex);
  if (Clock::now() < next_redraw_time) return;
  next_redraw_time = Clock::now() + std::chrono::milliseconds(100);
  fraction = fraction > 0 ? std::min(fraction, 1.0) : 0;
  const std::string bar(static_cast<std::size_t>(fraction * kBarWidth), '#');
  std::fputs(fmt::format("\r[{:<{}}] {:3.0f}% {:.40}\x1B[K", bar, kBarWidth, 100 * fraction,
                         tables::EscapeText(stage))
                 .c_str(),
             stderr);
  is_bar_visible = true;
}

void ShowOutputProgress(std::string_view stage, double fraction) {
  static const bool is_redirected = !isatty(STDOUT_FILENO);
  if (is_redirected) ShowProgress(stage, fraction);
}

void ClearProgress() {
  const std::lock_guard lock(mutex);
  if (is_bar_visible) std::fputs("\r\x1B[K", stderr);
  is_bar_visible = false;
}

void PrintResult(std::string_view text) {
  ClearProgress();
  if (std::fwrite(text.data(), 1, text.size(), stdout) < text.size() || std::fflush(stdout) != 0) {
    throw Error(ErrorCode::kUnavailable,
                fmt::format("cannot write the result: {}", std::strerror(errno)));
  }
}

}  // namespace driftfield::cli
