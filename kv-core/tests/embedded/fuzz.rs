//! Mutated files whose checksums are rewritten, so that the decoders behind them get the input.

use std::ops::Range;

use fastrand::Rng;
use kv_core::embedded::SimulatedDisk;
use kv_core::engine::Engine;
use kv_core::{ErrorKind, RangeRequest};
use xxhash_rust::xxh3::xxh3_64_with_seed as checksum;

use crate::corruption::{Files, create_fixture};
use crate::harness::{
    END, Map, TINY_BUDGET_BYTES, TestEngine, create_forward_request, expect_ready, take_snapshot,
};

const RECORD_HEADER_BYTES: usize = 40;

fn read_fixed64(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(*bytes[at..].first_chunk().unwrap())
}

fn mutate(bytes: &mut [u8], random: &mut Rng) {
    for _ in 0..random.usize(1..4) {
        let (len, any) = (if random.bool() { 16 } else { bytes.len() }, random.u8(..));
        let start = random.usize(..len.min(bytes.len()));
        let end = (start + random.choice([1, 1, 1, 9]).unwrap()).min(bytes.len());
        bytes[start..end].fill(random.choice([0, 1, 2, 3, 0x7f, 0xff, any]).unwrap());
    }
}

/// Puts the checksum of `range` at offset `at`.
fn rewrite_checksum(bytes: &mut [u8], range: Range<usize>, at: usize, seed: u64) {
    let sum = checksum(&bytes[range], seed);
    bytes[at..at + 8].copy_from_slice(&sum.to_le_bytes());
}

/// Any result is allowed, including `Corrupt`. A panic or a large allocation fails the test.
fn exercise_engine(files: Files, keys: &Map, seed: u64) {
    let attempt = || {
        let engine = TestEngine::open(&SimulatedDisk::with_files(0, files), TINY_BUDGET_BYTES)?;
        expect_ready(
            take_snapshot(&engine).get_many(&keys.keys().map(|key| &key[..]).collect::<Vec<_>>()),
        )?;
        for reverse in [false, true] {
            expect_ready(
                take_snapshot(&engine)
                    .range(RangeRequest { reverse, ..create_forward_request(b"key 1", END, 999) }),
            )?;
        }
        expect_ready(engine.split_points(b"", END, 100))?;
        engine.wait(engine.compact())
    };
    // A panic in a background stage would come back as `Io`.
    let memory = allocation_counter::measure(|| {
        if let Err(error) = attempt() {
            let allowed = [ErrorKind::Corrupt, ErrorKind::NewerFormat];
            assert!(allowed.contains(&error.kind()), "seed {seed}: {error}");
        }
    });
    assert!(memory.bytes_max < 4 << 20, "seed {seed}: {memory:?}");
}

/// A byte range of a file that one checksum covers, which the next eight bytes hold.
struct Part {
    name: String,
    start: usize,
    end: usize,
    seed: u64,
}

/// The manifest and every block, index and top-level index, found by their checksums.
fn find_parts(files: &Files, salt: u64) -> Vec<Part> {
    let mut parts = Vec::new();
    for (name, bytes) in files.iter().filter(|(name, _)| !name.ends_with(".log")) {
        let id = name.strip_suffix(".run").map(|stem| stem[3..].parse::<u64>().unwrap());
        let mut start = 0;
        while start < bytes.len() {
            let seed = id.map_or(0, |id| checksum(&id.to_le_bytes(), salt) ^ start as u64);
            let fits = |&end: &usize| {
                bytes[end..].starts_with(&checksum(&bytes[start..end], seed).to_le_bytes())
            };
            let end = (start..bytes.len()).find(fits).unwrap();
            parts.push(Part { name: name.clone(), start, end, seed });
            start = end + 8;
        }
    }
    parts
}

#[test]
fn sstables_and_manifests() {
    let (files, keys) = create_fixture();
    let parts = find_parts(&files, read_fixed64(&files["kv.manifest"], 24));
    for seed in crate::seeds(1200) {
        let (random, mut files) = (&mut Rng::with_seed(seed), files.clone());
        let part = random.choice(&parts).unwrap();
        let bytes = files.get_mut(&part.name).unwrap();
        mutate(&mut bytes[part.start..part.end], random);
        rewrite_checksum(bytes, part.start..part.end, part.end, part.seed);
        exercise_engine(files, &keys, seed);
    }
}

/// The non-empty records of the segment that starts a WAL file.
fn find_records(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let record_at = |start: usize| {
        let is_frame = read_fixed64(bytes, start) == read_fixed64(bytes, 0)
            && read_fixed64(bytes, start + 16) > 0;
        is_frame
            .then(|| start..start + RECORD_HEADER_BYTES + read_fixed64(bytes, start + 16) as usize)
    };
    std::iter::successors(record_at(0), move |before| record_at(before.end))
}

#[test]
fn wal_files() {
    let (files, keys) = create_fixture();
    let wal_files = files.iter().filter(|(name, _)| name.ends_with(".log"));
    let records: Vec<_> = wal_files
        .flat_map(|(name, bytes)| find_records(bytes).map(move |record| (name, record)))
        .collect();
    assert!(records.len() > 2);
    for seed in crate::seeds(400) {
        let (random, mut files) = (&mut Rng::with_seed(seed), files.clone());
        let (name, Range { start, end }) = *random.choice(&records).unwrap();
        let record = &mut files.get_mut(name).unwrap()[start..end];
        let (tag, payload) = (read_fixed64(record, 0), RECORD_HEADER_BYTES..record.len());
        mutate(&mut record[if seed % 4 == 0 { 8..24 } else { payload.clone() }], random);
        rewrite_checksum(record, payload, 24, tag);
        rewrite_checksum(record, 0..32, 32, tag ^ start as u64);
        exercise_engine(files, &keys, seed);
    }
}
