//! A sum of floats that does not depend on their order.

use fsum::FSum;

/// Values from this magnitude on are summed apart, scaled down, so that no partial sum overflows.
const LARGE_MAGNITUDE: f64 = 1e280;
/// A power of two, so scaling is exact.
const LARGE_SCALE: f64 = (1_u128 << 64) as f64;

#[derive(Default)]
pub(super) struct FloatSum {
    ordinary: FSum,
    large: FSum,
    /// The sum of the infinities and NaNs, which `FSum` does not take.
    non_finite: f64,
}

impl FloatSum {
    pub fn add(&mut self, number: f64) {
        match number.abs() {
            ..LARGE_MAGNITUDE => self.ordinary += number,
            ..f64::INFINITY => self.large += number / LARGE_SCALE,
            _ => self.non_finite += number,
        }
    }

    pub fn get_total(&self) -> f64 {
        match self.non_finite {
            0.0 => self.large.value() * LARGE_SCALE + self.ordinary.value(),
            non_finite => non_finite,
        }
    }
}
