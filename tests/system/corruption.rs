//! Corrupt files, read as records, give `Corrupt` or the correct data.

use std::cell::Cell;
use std::collections::BTreeMap;

use fastrand::Rng;
use kv_core::embedded::SimulatedDisk;
use record_layer::{ErrorKind, Result};

use crate::support::executor::SimulatedClock;
use crate::support::simulated_node::SimulatedNode;
use crate::support::{fixture, for_each_seed, get_seeds};

type Files = BTreeMap<String, Vec<u8>>;

const MEMORY_BUDGET: usize = 64 << 10;

fn check_files(files: Files) -> Result<()> {
    let disk = SimulatedDisk::with_files(0, files);
    let node = SimulatedNode::start(&disk, &SimulatedClock::default(), MEMORY_BUDGET, 2)?;
    node.block_on(fixture::check(&node.db, 0))
}

#[test]
fn flipped_truncated_and_missing_files_give_corrupt_or_the_right_records() {
    let disk = SimulatedDisk::new(0);
    let node = SimulatedNode::start(&disk, &SimulatedClock::default(), MEMORY_BUDGET, 1).unwrap();
    node.block_on(fixture::write(&node.db, 0)).unwrap();
    drop(node);
    let (intact, error_count) = (disk.files(), Cell::new(0));
    check_files(intact.clone()).unwrap();

    let seeds = get_seeds(90);
    for_each_seed(seeds.clone(), |seed| {
        let (mut files, mut random) = (intact.clone(), Rng::with_seed(seed));
        let name = random.choice(intact.keys()).unwrap();
        let bytes = files.get_mut(name).unwrap();
        let offset = random.usize(..=bytes.iter().rposition(|&byte| byte != 0).unwrap_or(0));
        match random.u8(..8) {
            0 => _ = files.remove(name),
            1 => bytes.truncate(offset),
            2 => bytes[offset..].fill(0),
            _ => bytes.iter_mut().skip(offset).take(1).for_each(|byte| *byte ^= random.u8(1..)),
        }
        if let Err(error) = check_files(files) {
            assert_eq!(error.kind(), ErrorKind::Corrupt, "{name} at {offset}: {error}");
            error_count.set(error_count.get() + 1);
        }
    });
    assert!(error_count.get() >= seeds.count() / 3, "too few corruptions were detected");
}
