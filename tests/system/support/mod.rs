//! Code that several test modules share.

pub mod executor;
pub mod fixture;
pub mod format_2_features;
pub mod in_flight;
pub mod ledger;
pub mod simulated_node;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// A number from the environment, for runs that are longer than the default.
pub fn get_setting(name: &str, default: u64) -> u64 {
    std::env::var(name)
        .map_or(default, |text| text.parse().expect("the environment variable must be a number"))
}

/// As many seeds as `SEEDS` says, or else `default_count`, from `FIRST_SEED` on.
pub fn get_seeds(default_count: u64) -> Range<u64> {
    let first = get_setting("FIRST_SEED", 0);
    first..first + get_setting("SEEDS", default_count)
}

/// Runs `test` on each seed, and names those that fail. It stops after ten failures.
pub fn for_each_seed(seeds: impl Iterator<Item = u64>, test: impl Fn(u64)) {
    let fails = |&seed: &u64| {
        let result = catch_unwind(AssertUnwindSafe(|| test(seed)));
        result.inspect_err(|_| println!("seed {seed} failed")).is_err()
    };
    let mut count = 0;
    let failed: Vec<_> = seeds.inspect(|_| count += 1).filter(fails).take(10).collect();
    assert!(failed.is_empty(), "of {count} seeds, these failed: {failed:?}");
    println!("{count} seeds passed");
}
