// Types that the whole library uses: matrices, errors and progress.
#pragma once

#include <Eigen/Core>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace driftfield {

using Index = Eigen::Index;
using Vector = Eigen::VectorXd;

// One point in each row, stored as files, NumPy and the wire store it.
using Rows = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using RowsView = Eigen::Ref<const Rows>;

// One point in each row, with each coordinate contiguous, as vector instructions need it.
using Matrix = Eigen::MatrixXd;
using MatrixView = Eigen::Ref<const Matrix>;
using MatrixSpan = Eigen::Ref<Matrix>;

enum class ErrorCode {
  kInvalidArgument,     // The request is wrong whatever the state.
  kFailedPrecondition,  // The request is well formed, but these data or this model cannot serve it.
  kNotFound,
  kAlreadyExists,
  kLimitExceeded,  // The message names the limit.
  kCancelled,
  kDeadlineExceeded,
  kUnauthenticated,
  kPermissionDenied,
  kUnavailable,  // Trying again later may work.
  kDataLoss,     // Stored bytes are damaged.
  kInternal,
};

// Every failure that is not a bug. The message names the cause and its location.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

// Long work calls this often, with the fraction done (0 to 1), and from any of its threads at once.
// Throwing from it cancels the work, and the exception reaches the caller. It may be empty.
using Progress = std::function<void(std::string_view stage, double fraction)>;

}  // namespace driftfield
