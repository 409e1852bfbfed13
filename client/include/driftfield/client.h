// The client of a Driftfield server. Every failure is an Error that carries the server's message.
// A Client is cheap to copy, and safe to use from any number of threads. It splits large requests,
// and retries idempotent calls after a lost connection.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "driftfield/analysis.h"
#include "driftfield/description.h"
#include "driftfield/dynamics.h"
#include "driftfield/filtering.h"
#include "driftfield/model.h"
#include "driftfield/options.h"
#include "driftfield/types.h"

namespace grpc {
class Channel;
}

namespace driftfield {

// A client uses TLS unless its server is on this machine (loopback, or `unix:PATH`).
struct ClientOptions {
  std::string token;  // Empty: the value of DRIFT_TOKEN, if any.

  // PEM files. Giving any of them turns TLS on.
  std::string ca_file;           // The trusted certificate authorities. Empty: the system's.
  std::string certificate_file;  // This and the key identify the client, for mutual TLS.
  std::string key_file;
  bool tls = false;        // TLS even on this machine.
  bool plaintext = false;  // No TLS even off this machine: the token is sent unencrypted.

  // The deadline of a look-up, a deletion, a search, or one part of an evaluation.
  std::chrono::duration<double> timeout = std::chrono::minutes(10);
  // The deadline of a fit, an integration, a simulation or a transfer.
  std::chrono::duration<double> long_timeout = std::chrono::hours(24);
  // How long to retry while the server is unavailable, as during a restart.
  std::chrono::duration<double> retry_time = std::chrono::seconds(10);
};

struct ModelInfo {
  std::string id;
  std::int64_t version = 0;  // Increases with every fit, append and import.
  std::chrono::system_clock::time_point create_time;
  std::chrono::system_clock::time_point update_time;
  std::int64_t size_bytes = 0;
  Index dimension = 0;
  std::int64_t rows = 0;
  Method method = Method::kAuto;
  Description description;  // Left empty by List.
};

// The fit of one label's tracks.
struct LabelFit {
  std::string label;
  std::string error;        // Empty, or why it failed. Then only `system` and `rows` are described.
  std::string model_id;     // Empty unless the model was stored.
  Description description;  // Without `profiles` and `sample`.
};

enum class FitMode { kCreate, kReplace, kAppend, kAppendOrCreate };

struct FitSettings {
  FitMode mode = FitMode::kCreate;
  // No coordinates: x1, x2... In an append, what these two leave at its default is the model's.
  System system;
  FitOptions options;
  bool allow_gaps = false;  // A NaN in a track is a missing value, not an error.
  std::string request_id;   // An idempotency key: a retry is applied once. Empty: random.
  bool repeatable = false;  // The FitSource gives the same data again, so the fit can be retried.
};

// Receives the data of a fit, in segments of any size: it merges small ones and splits large ones.
// The arguments are those of Observations, and are copied before each call returns.
class Feed {
 public:
  virtual ~Feed() = default;

  // `states` is n x d. A segment continues the earlier segments that have the same non-empty
  // `track`, those of an earlier append included.
  virtual void AddTrack(std::string_view track, RowsView states, std::span<const double> times) = 0;
  virtual void AddTrack(std::string_view track, RowsView states, double step) = 0;

  // Gives the segments that follow this label, for Client::FitEach or under System::group.
  virtual void SetLabel(std::string_view /*label*/) {
    throw Error(ErrorCode::kInvalidArgument, "this Feed takes no labels");
  }

  // `states` is 4n x d: each four rows are x(0), x(step), ... x(3 step).
  virtual void AddSnapshots(RowsView states, double step) = 0;

  // `inputs` is n x m, at time 0. `values` is n x 4: the driven coordinate at those four times.
  virtual void AddUnitSnapshots(int unit, RowsView inputs, RowsView values, double step) = 0;
};

// If it throws, the fit is cancelled, nothing is stored, and the exception reaches the caller.
using FitSource = std::function<void(Feed&)>;

// Callbacks run on the caller's thread. Throwing from one cancels the call. Get and the queries
// also take the `id` "ID/draws/N": draw number N from the posterior of the model ID.
class Client {
 public:
  // `address` is HOST:PORT or unix:PATH. Empty: the value of DRIFT_SERVER.
  explicit Client(std::string address = "", const ClientOptions& options = {});
  // Uses the token and the timeouts of `options`. The caller is responsible for the channel's
  // security.
  explicit Client(std::shared_ptr<grpc::Channel> channel, const ClientOptions& options = {});

  ModelInfo Fit(const std::string& id, const FitSource& source, const FitSettings& settings = {},
                const Progress& progress = {}) const;
  // One track, n x d, with a row every `step`.
  ModelInfo Fit(const std::string& id, RowsView states, double step, FitSettings settings = {},
                const Progress& progress = {}) const;

  // Fits an independent model to each label's tracks, in order of first appearance. Unless
  // `id_prefix` is empty, stores them as ID_PREFIX.LABEL. It cannot append.
  std::vector<LabelFit> FitEach(const std::string& id_prefix, const FitSource& source,
                                const FitSettings& settings = {},
                                const Progress& progress = {}) const;

  ModelInfo Get(const std::string& id) const;
  std::vector<ModelInfo> List() const;
  void Delete(const std::string& id) const;

  // An export contains raw rows. ExportToFile writes it atomically, with mode 0600.
  void Export(const std::string& id, std::ostream& file) const;
  void ExportToFile(const std::string& id, const std::string& path) const;
  ModelInfo Import(const std::string& id, std::istream& file, bool replace = false) const;

  // `points` is n x System::point_size(). All rows of the result come from one version of the
  // model.
  Evaluation Evaluate(const std::string& id, RowsView points, Wanted wanted = {},
                      const Progress& progress = {}) const;

  // These are the functions of dynamics.h. The server sets its own limits on `max_steps`.
  std::vector<TrajectorySummary> IntegrateTrajectory(const std::string& id, RowsView starts,
                                                     const TrajectoryOptions& options,
                                                     const PathSink& sink,
                                                     const Progress& progress = {}) const;
  SimulationSummary SimulatePaths(const std::string& id, const Vector& start,
                                  const SimulationOptions& options, const PathSink& sink,
                                  const Progress& progress = {}) const;
  SimulationSummary ForecastFan(const std::string& id, const Vector& start,
                                const SimulationOptions& options, const std::vector<double>& levels,
                                const FanSink& sink, const Progress& progress = {}) const;
  Passage FirstPassage(const std::string& id, const Vector& start, const SimulationOptions& options,
                       const Region& region, const Progress& progress = {}) const;
  std::vector<FixedPoint> FindFixedPoints(const std::string& id,
                                          const FixedPointOptions& options = {}) const;

  // These are the functions of analysis.h. `points` must fit one request: 16 MiB.
  Landscape ComputeLandscape(const std::string& id, RowsView points,
                             const LandscapeOptions& options = {}) const;
  EntropyProduction ComputeEntropyProduction(const std::string& id,
                                             const EntropyOptions& options = {}) const;
  MarkovTest TestMarkovProperty(const std::string& id, std::uint64_t seed = 0) const;

  // These are the functions of filtering.h. The server holds the whole table in memory.
  Prediction Predict(const std::string& id, const TrackTable& tracks, int lead = 1,
                     const Progress& progress = {}) const;
  Smoothing Smooth(const std::string& id, const TrackTable& tracks,
                   const Progress& progress = {}) const;

  class Connection;

 private:
  std::shared_ptr<const Connection> connection_;
};

}  // namespace driftfield
