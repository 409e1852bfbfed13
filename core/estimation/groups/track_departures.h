// Each track's departure from the shared law, and a view of a dataset whose residuals allow for it.
#pragma once

#include <memory>
#include <vector>

#include "core/data/track_groups.h"
#include "core/residuals/sde_iterate.h"

namespace driftfield {

// How one coordinate's tracks move, as far as a fit without groups shows.
enum class TrackMotion {
  kGeneral,
  kFreeDiffusion,  // No drift reads an input, so the tracks depart only in their constants.
  kSeparateTraps,  // The tracks are more confined than one law for all explains.
};

// The terms in which one coordinate's drift may depart. They include their divisors, and the first
// is the constant.
struct DepartureBasis {
  std::size_t unit = 0;
  Index output = 0;
  std::vector<Term> terms;
};

// One for each coordinate: the constant, the linear terms, and the nonlinear ones of the iterate's
// drift, or a cubic in their stead.
std::vector<DepartureBasis> SelectDepartureBases(const SdeIterate& iterate,
                                                 const std::vector<TrackMotion>& motions);

struct TrackDepartures {
  SdeIterate iterate;  // Defines the features.
  std::vector<DepartureBasis> bases;
  std::vector<Rows> coefficients;  // For each coordinate, tracks x columns.
  Matrix log_diffusions;           // tracks x d.

  // The columns of one coordinate's basis at `points`.
  Matrix EvaluateColumns(Index coordinate, MatrixView points) const;

  // n x d, at one point for each row of a chunk.
  Matrix EvaluateDrift(const std::vector<TrackGroups::Run>& runs, MatrixView points) const;
};

// The arguments must outlive it and its chunks.
class DepartureDataset final : public Dataset {
 public:
  DepartureDataset(const Dataset& source, const TrackGroups& groups,
                   const TrackDepartures& departures)
      : source_(source), groups_(groups), departures_(departures) {}

  const System& system() const override { return source_.system(); }
  const DatasetCounts& counts() const override { return source_.counts(); }
  Index chunk_count() const override { return source_.chunk_count(); }
  std::shared_ptr<const Chunk> chunk(Index index) const override;
  const std::vector<UnitSnapshots>& unit_snapshots() const override {
    return source_.unit_snapshots();
  }
  std::span<const NamedTrack> named_tracks() const override { return source_.named_tracks(); }
  bool is_signed_angle(Index index) const override { return source_.is_signed_angle(index); }

 private:
  const Dataset& source_;
  const TrackGroups& groups_;
  const TrackDepartures& departures_;
};

}  // namespace driftfield
