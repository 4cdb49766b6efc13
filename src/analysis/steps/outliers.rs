//! Finds the steps whose span is far from that of their peers.
//!
//! An outlier must differ from the median span by a noticeable share, and also by much more than
//! the steps usually differ. The first test keeps a very steady run from flagging tiny differences,
//! and the second keeps a noisy run from flagging half of its steps.
//!
//! ```text
//! spans        100  102   98  101  150    median 101
//! deviations     1    1    3    0   49    median 1
//! limit        max(20% of 101, 5 * 1) = 20.2, so only the step of 150 is an outlier
//! ```

use crate::units::median;

/// Of two steps, neither is more usual than the other.
const MIN_STEPS: usize = 3;
/// An outlier differs from the median span by more than this share of the median. Smaller
/// differences are common between healthy steps, and not worth a look.
const MIN_SHARE_OF_MEDIAN: f64 = 0.2;
/// An outlier's deviation is also more than this many times the median deviation. For noise with a
/// normal distribution, that is about 3.4 standard deviations.
const MIN_TIMES_USUAL_DEVIATION: f64 = 5.0;

/// Says for each of the spans whether it is an outlier among them.
pub(super) fn find_outliers(spans_us: &[f64]) -> Vec<bool> {
    let Some(median_span) = median(spans_us.to_vec()) else {
        return Vec::new();
    };
    if spans_us.len() < MIN_STEPS {
        return vec![false; spans_us.len()];
    }
    let deviations: Vec<f64> = spans_us
        .iter()
        .map(|span| (span - median_span).abs())
        .collect();
    let mut limit = MIN_SHARE_OF_MEDIAN * median_span;
    if let Some(usual_deviation) = median(deviations.clone()) {
        limit = limit.max(MIN_TIMES_USUAL_DEVIATION * usual_deviation);
    }
    deviations
        .into_iter()
        .map(|deviation| deviation > limit)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_step_among_steady_ones_is_an_outlier() {
        let outliers = find_outliers(&[100.0, 102.0, 98.0, 101.0, 150.0]);
        assert_eq!(outliers, [false, false, false, false, true]);
    }

    #[test]
    fn a_noisy_run_has_no_outliers() {
        // The median deviation is 30, so the limit is 150.
        let outliers = find_outliers(&[40.0, 70.0, 100.0, 130.0, 160.0]);
        assert_eq!(outliers, [false; 5]);
    }

    #[test]
    fn two_steps_are_too_few_to_judge() {
        assert_eq!(find_outliers(&[1.0, 1000.0]), [false, false]);
    }
}
