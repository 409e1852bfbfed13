// The statistical thresholds of the default estimator, each with its unit and its reason.
//
// They are not options. Sizes that only bound time or memory stay with the code that they bound.
// "Rate x step" is ResidualSettings::max_rate times a time step: the decay or rotation per step.
#pragma once

#include "core/numerics/significance.h"

namespace driftfield {

struct Thresholds {
  // ---- Excluded steps ----

  // Standard deviations. Gaussian noise exceeds it once in 1e10 steps.
  double outlier_z_score = 6.5;
  // Multiple of outlier_z_score x the local median |residual|. A biased drift or a high local
  // variance inflates many consecutive residuals, and an outlier only one or two.
  double outlier_local_margin = 1.3;
  // Multiple of median_jump_size. Smaller jumps are the motion of a pure-jump coordinate.
  double outlier_jump_ratio = 10;
  // Multiple of the range between the tail quantiles. Values farther out are sentinels (-9999).
  double outlier_bounds_margin = 10;
  // Values. Fewer do not determine the tail quantiles, so they get no bounds.
  int outlier_bounds_min_value_count = 20;
  // A bin of n steps is downweighted above a chi-square of 2 n + this, which Gaussian residuals
  // exceed in at most 1 bin in 4,000. The iterate's D is then too small in that bin.
  double bin_chi_square_margin = 14;
  // Multiple of median_time_step. It admits timing jitter, but not a missing row.
  double gap_time_step_ratio = 1.6;
  // Rate x step. Up to it, a step beyond gap_time_step_ratio is still modelled accurately.
  double gap_rate_times_step = 0.4;

  // ---- Jumps ----

  // Excess kurtosis of the residuals, below which jumps are sought only if there are outliers.
  double jump_min_excess_kurtosis = 0.2;
  // Lag-1 autocorrelation. Above it, the residuals' tails are those of an unmodelled motion.
  double jump_max_autocorrelation = 0.3;
  // Rate x step of the drift. Over longer steps, a nonlinear diffusion has heavy tails too.
  double jump_max_drift_rate_times_step = 0.6;
  // Fraction of the increments. With more zeros, the tails are those of rounding or stale values.
  double jump_max_zero_increment_fraction = 0.3;
  // Residuals in the tails. Fewer do not determine a distribution of sizes, and stay outliers.
  int jump_min_count = 5;
  // Their excess over the count for normal noise, as a multiple of that count, and the Poisson
  // deviance of the excess. Both must hold, because with many steps any excess is significant.
  double jump_min_excess_tail_ratio = 2.5;
  double jump_tail_deviance = 20;
  // Jumps in a mean time step, and their RMS size over a step's noise. More frequent or smaller
  // jumps are indistinguishable from diffusion.
  double jump_max_rate_times_step = 0.5;
  double jump_min_relative_size = 2.5;
  // Deviance of the coincidence of two coordinates' jumps: p = 1e-4.
  double shared_jump_deviance = 15;
  // Standard deviations, above which a step is taken to be discontinuous: 1 normal step in 16,000.
  double discontinuity_z_score = 4;
  // Standard deviations of the difference of the two steps of a glitch: 1 normal pair in 150,000.
  double glitch_z_score = 4.5;
  // Fraction of a glitch that need not return, beyond the noise and the drift's effect in a step.
  double glitch_return_tolerance = 0.02;
  // Standard deviations by which such returns must outnumber those of independent jumps. Otherwise
  // only a return that is larger than the second multiple of the jumps' RMS size is a glitch.
  double glitch_excess_z_score = 2.5;
  double glitch_min_relative_size = 3;

  // ---- Boundaries ----

  // Input scales. Weights outside this radius span about 12 decades, which the regression resolves.
  double absorbing_radius = 1e-5;
  // Sampled steps. Fewer coincident values can arise from rounding.
  int absorbing_min_step_count = 10;
  // Fraction of the steps from a value that must stay at it. Below 1, so sticky states count.
  double absorbing_min_stay_fraction = 0.9;
  // Sampled steps near the extreme value: enough to estimate their RMS increment to about 11%.
  int reflecting_min_step_count = 40;
  // RMS increment at the boundary over that in the interior. It is lower at a turning point.
  double reflecting_min_increment_ratio = 0.65;
  // RMS increments. Steps that start farther from the boundary are almost never reflected.
  double reflecting_radius = 3.5;
  // Steps per nonzero increment, from which a coordinate is a pure jump process.
  unsigned pure_jump_min_steps_per_jump = 5;

  // ---- Censoring and counts ----

  // Sampled steps that arrive at exactly the extreme value, and its count over that of the next
  // value plus one. Counts and rounded values have a ratio below 2, even at a reflecting boundary.
  int clipping_min_arrival_count = 3;
  double clipping_min_mass_ratio = 2.5;
  // Tracks that end within one RMS increment of the extreme value; their fraction of the steps that
  // arrive there, which is 0.25 at a sharp edge; and that over the same fraction elsewhere.
  int edge_min_track_count = 12;
  double edge_min_loss_fraction = 0.12;
  double edge_min_loss_ratio = 3;
  // Fraction of the steps that one limit may exclude, so that two leave some at a long time step.
  double censoring_max_excluded_fraction = 0.4;
  // Count at the extreme of discrete values, over that at the next. A smooth tail falls faster.
  double count_bound_min_mass_ratio = 0.4;
  // Spacings. A count's drift jumps at its bound, which few steps from farther away reach. With a
  // smaller range than the second, too few values would remain.
  double count_bound_radius = 2.5;
  double count_bound_min_range = 20;

  // ---- Linear systems ----

  // Chi-square of one probe before the Bonferroni correction, and of a group of probes. A few
  // percent of linear records are rejected, at the cost of the time of the search for terms.
  double linearity_chi_square = 7;
  ChiSquareThreshold linearity_joint_chi_square = {.z_score = 3.5, .offset = 4};
  // Multiple of the median time step. Longer steps would dominate the test's residuals.
  double linearity_max_time_step_ratio = 4;

  // ---- Discretization ----

  // Rate x step. Above it, the quadrature is replaced by the flow.
  double quadrature_max_rate_times_step = 0.35;
  // Chi-square over all steps: a truncation bias of the drift of 2 standard errors.
  double quadrature_max_bias_chi_square = 4;
  // Fraction of D that the truncation error may add, however many steps there are.
  double quadrature_max_variance_excess = 2e-4;
  // Standard deviation, over states, of the fraction of a residual's variance that is due to other
  // coordinates' noise. Only the flow models that fraction.
  double quadrature_max_cross_noise_variation = 0.02;
  // Lag-1 autocorrelation. Above it, D represents unmodelled drift rather than noise.
  double noise_dominated_max_autocorrelation = 0.5;
  // Factor on the quadrature's limits while the flow is in use, so that the two do not alternate.
  double flow_hysteresis = 0.3;
  // Rate x step for each Runge-Kutta substep of a half step, which keeps its error negligible.
  double flow_max_rate_times_substep = 0.35;

  // ---- Measurement noise ----

  // Standard errors of a negative lag-1 autocorrelation: a one-sided p-value of 1e-4.
  double measurement_detection_z_score = 3.7;
  // The same once noise has been detected. It is lower, so that the decision does not alternate.
  double measurement_retention_z_score = 3;
  // The same for each output, given that some output has measurement noise.
  double measurement_output_z_score = 1.5;
  // Minus the lag-1 autocorrelation before the drift is stable. An underestimated mean reversion
  // causes weaker negative autocorrelation.
  double measurement_early_min_autocorrelation = 0.3;
  // Minus the lag-1 autocorrelation at zero drift, above which the solver must first distinguish
  // measurement noise from fast mean reversion.
  double measurement_ambiguous_autocorrelation = 0.1;
  // Chi-square by which a variance proportional to D(x) must fit better than a constant one.
  double measurement_proportional_chi_square = 6;
  // Rate x the filter's time constant. A longer filter would average over the drift's own motion.
  double measurement_max_rate_times_filter_time = 0.3;

  // ---- Dependence between residuals ----

  // Steps or pairs of steps. Fewer give no usable autocorrelation or variance ratio.
  double moments_min_step_count = 20;
  // Batches of consecutive steps. Fewer give no usable batch-means variance.
  double moments_min_batch_count = 24;
  // Standard errors above which a positive lag-1 autocorrelation inflates the variance.
  double inflation_lag1_z_score = 2.5;
  // The same for a batch-means variance ratio. It is higher because three batch sizes are tested.
  double inflation_batch_z_score = 3;
  // Variance ratio, and its standard errors, above which a unit's sites share noise. Both must
  // hold, because with many steps a negligible ratio is significant.
  double cross_site_min_variance_ratio = 1.1;
  double cross_site_z_score = 4.5;

  // ---- Diffusion ----

  // Steps. With fewer, the cube root of a bin's mean square is not approximately normal.
  int variance_bin_min_step_count = 24;
  // Var(squared residual) / mean^2, which is 2 for Gaussian noise. A larger value is due to an
  // inaccurate D, and must not reduce the weight of the evidence against that D.
  double max_squared_residual_variance = 8;
  // Process fraction of the residual variance. Above it, squared residuals estimate D directly.
  double dominant_process_variance_fraction = 0.6;
  // The same fraction. Below it, the state dependence of D is not identifiable.
  double identifiable_process_variance_fraction = 0.15;
  // Lag-1 autocorrelation. Above it, unmodelled drift would appear as state dependence of D.
  double diffusion_search_max_autocorrelation = 0.1;
  // Sampled steps. Fewer do not determine an exponent.
  int power_law_min_step_count = 20;
  // Range over the median's distance from the nearer extreme: the values span decades.
  double power_law_min_skew = 20;
  // log(max D / min D). For a smaller ratio, the iteration converges from a constant D.
  double power_law_min_log_ratio = 5;
  // Chi-square of the exponent. It is high because the zero of D is fitted too.
  double power_law_min_chi_square = 40;

  // Steps. Fewer do not determine a correlation in each of two regions.
  int correlation_min_step_count = 200;
  // Chi-square of the differences between the regions' noise correlations, and the RMS difference
  // of their Fisher transforms. Both must hold, because with many steps any is significant.
  ChiSquareThreshold correlation_chi_square = {.mean_factor = 1.1, .z_score = 4, .offset = 6};
  double correlation_min_variation = 0.05;
  // Magnitude of a constant noise correlation. Below it, weighting the drift by the full matrix
  // could reduce the errors by at most a fifth.
  double joint_drift_min_correlation = 0.6;

  // ---- Solver ----

  // Predicted chi-square of the next change of the drift: less than one standard error.
  double convergence_chi_square = 0.7;
  // Chi-square of a change of the drift that new weights alone cause. It is subtracted when the
  // rate of convergence is measured.
  double reweighting_change_chi_square = 2;
  // Chi-square of a change of the drift that selecting among equivalent models can cause.
  double selection_change_chi_square = 10;
  // Multiple of the change per parameter that more rows should cause. A larger change, which no
  // model of typical size explains, means that the search has found new terms.
  double new_term_change_ratio = 30;
  // Mean squared change of log D. A smaller one does not affect the drift's weights.
  double convergence_log_diffusion_change = 0.02;
  // Rate x step. Above it, the flow is reliable only if it reduces the mean squared increment.
  double divergence_rate_times_step = 2.5;
  // Mean squared residual over mean squared increment. A correct flow within
  // divergence_rate_times_step gives at most 7.
  double divergence_residual_ratio = 12;
  // The same ratio, at which the fit fails: its drift predicts far worse than a zero drift.
  double failure_residual_ratio = 50;
  // Steps. An earlier fit's residual variance and autocorrelation count as at most this many, so
  // that a small append does not replace them and a large one does.
  double append_max_prior_step_count = 2000;
  // Residual variance after refitting over that at the search. Below it, the search is repeated,
  // because smaller terms have become detectable.
  double search_repeat_variance_ratio = 0.75;
  // Step count over that at the last search, at which an append searches again. The total cost of
  // all searches is then logarithmic in the step count.
  double append_search_step_ratio = 1.5;
  // Relative growth of a feature's range at which an append searches again.
  double append_search_range_growth = 0.1;

  // ---- The choice of estimator ----

  // Fraction of the rows that hold only some coordinates, or of the steps that are too long for the
  // first-order estimator. Above it, the Kalman filter takes over, which can use them.
  double max_discarded_fraction = 0.05;
  // Fraction of the steps that are excluded as outliers. Above it, measurement noise has tails that
  // the filter would take for jumps of the state.
  double filter_max_outlier_fraction = 0.002;
  // Fraction of the increments' mean square that a first-order drift explains. Above the first in
  // every
  // coordinate, or the second in any, second order is not tried unless requested.
  double deterministic_explained_fraction = 0.9;
  double exact_explained_fraction = 0.99;

  // Increments of one sign around the largest, from which excluded steps may be a transient of a
  // smooth flow. A random walk has such a run once in 50 times.
  int smooth_min_run_length = 9;
  // The mean log of the unexplained fraction that a fit of all steps must then gain.
  double smooth_min_log_gain = 0.7;

  // ---- Diagnostics ----

  // Relative standard error of a filter's D. Above it, D does not differ significantly from zero.
  double max_diffusion_relative_error = 0.5;

  // Mean squared prediction error over mean squared increment. Below it, residuals above
  // noise_dominated_max_autocorrelation are the fit's approximation error, not noise.
  double noiseless_max_unexplained_fraction = 1e-5;
  // The same ratio. Below it, rounding and the splines' tolerance can correlate the residuals.
  double autocorrelation_min_unexplained_fraction = 1e-8;
  // Measurement fraction of the residual variance. Above it, D is only an upper limit.
  double dominant_measurement_fraction = 0.75;
  // Lag-1 autocorrelation of the residuals, and its standard errors (one-sided p = 3e-5). Both must
  // hold, because with many steps a negligible autocorrelation is significant.
  double lag1_autocorrelation = 0.04;
  double lag1_z_score = 4;
  // The same pair for the long-run variance ratio, which is the largest of several batch sizes'.
  double long_run_variance_ratio = 1.3;
  double long_run_z_score = 4.5;
  // A large autocorrelation needs fewer standard errors, which a short record could not reach.
  double large_lag1_autocorrelation = 0.4;
  double large_lag1_z_score = 3;
  // Chi-square of three moving averages of the state: p = 1e-4.
  double lag_dependence_chi_square = 21;
  // Fraction of the drift's variance that they must also explain, because with many steps the
  // truncation error of the residuals is significant.
  double lag_dependence_drift_fraction = 0.03;
  // Lag-1 autocorrelation of the values, plus one standard error. Below it, the data give only a
  // lower bound on the rate of mean reversion.
  double decorrelated_max_autocorrelation = 0.1;
  // RMS increment over standard deviation: a lag-1 autocorrelation of the values of 0.77.
  double coarse_increment = 0.68;
  // The same ratio above coarse_rate_times_step, where the drift changes much within a step.
  double coarse_fast_increment = 0.3;
  double coarse_rate_times_step = 0.7;
  // The same ratio under the trapezoid rule, whose bias is of lower order.
  double coarse_trapezoid_increment = 0.2;
  // Relative margin x sqrt(step count) on coarse_increment and coarse_rate_times_step. A short
  // track underestimates the standard deviation, and overestimates the rate.
  double coarse_sampling_margin = 6;
  // Chi-square of regressions of the residuals on the state, within segments or sites. On a short
  // segment of a nearly nonstationary coordinate, they explain about twice their degrees of
  // freedom.
  ChiSquareThreshold segment_chi_square = {.mean_factor = 1.8, .z_score = 5, .offset = 8};
  // Chi-square per log(site count) added for a single site: the Bonferroni 2, with a margin.
  double site_multiplicity_factor = 3;
  // Log of the ratio of two segments' residual variances, and its standard errors. Both must hold,
  // because with many steps a negligible ratio is significant.
  double break_min_log_variance_ratio = 0.25;
  double break_variance_z_score = 4.5;
  // Divisor of the chi-square between appended and earlier rows. The test is repeated at each of
  // possibly thousands of appends.
  double append_break_margin = 1.5;
  // Appended steps. Fewer support no verdict on a model of many more, except outliers or a break.
  double append_diagnostics_min_step_count = 2000;
  // Long-run variance of the squared residuals over their variance. It is 1 for a correct D.
  double volatility_clustering_ratio = 5;
  // Lag-1 autocorrelation. Above it, the squared residuals cluster because the residuals do.
  double volatility_max_autocorrelation = 0.3;
  // Total variance over total time, relative to the mean of the steps' own ratios, and its standard
  // errors below 1. Both must hold, because with many steps a negligible deficit is significant.
  double uneven_max_variance_ratio = 0.94;
  double uneven_z_score = 4.5;
  // Steps that another follows, and their fraction of all steps. Below either,
  // autocorrelation tests have little power.
  double min_pair_count = 40;
  double min_pair_fraction = 0.1;
  // Residual variance over that of a linear regression, beyond what its parameters gain by chance.
  double poor_fit_residual_ratio = 1.1;
  // The variance that D gives a step, over the mean squared increment. It is at most about 1.
  double poor_fit_diffusion_ratio = 5;
  // Chi-square of one omitted input before the Bonferroni correction: p = 2e-5.
  double omitted_input_chi_square = 18;
  // Chi-square of all omitted inputs together, and the cap on each one's contribution, so that one
  // strong input does not count as many weak ones.
  ChiSquareThreshold omitted_joint_chi_square = {.z_score = 4};
  double omitted_joint_max_contribution = 12;

  // ---- Standard errors and equations ----

  // Rate x step: the standard error of the slope where successive values are independent.
  double unresolved_rate_times_step = 3;
  // Bias over the drift's fourth difference at one step's noise, calibrated on tanh drifts.
  double smoothing_bias_per_fourth_difference = 0.07;
  // RMS smoothing bias over RMS standard error. Below the first, it would add under 5% to the
  // standard error and is omitted. Above the second, it is the dominant error.
  double smoothing_bias_min_ratio = 0.3;
  double smoothing_bias_dominant_ratio = 1;
  // Relative bias of the drift per (rate x step) x (one step's variance / the coordinate's).
  double discretization_bias_factor = 0.7;
  // Chi-square of the regional mean residuals. The factor allows for a 5% error in the weights.
  ChiSquareThreshold lack_of_fit_chi_square = {.mean_factor = 1.05, .z_score = 5};
  // Standard errors of a reported coefficient: p = 1e-3. A shift of the origin introduces many
  // lower powers, and each could be a false positive.
  double term_z_score = 3.3;
};

inline constexpr Thresholds kThresholds;

}  // namespace driftfield
