//! Random commits, and what they do to an ordered map.

use fastrand::Rng;
use kv_core::engine::Commit;
use kv_core::{Atomic, Mutation, Op, Versionstamp};

use crate::harness::{Map, successor};

/// Keys that are prefixes of each other, hold zeros, and share more than any search shortcut sees.
pub fn key(random: &mut Rng) -> Vec<u8> {
    let prefixes: [&[u8]; _] =
        [b"", b"a", b"a\0", b"table/1/", b"a prefix that is longer than sixteen bytes"];
    let mut key = random.choice(prefixes).unwrap().to_vec();
    key.extend((0..random.usize(..4)).map(|_| random.choice([0, 1, b'a', b'z', 0xfe]).unwrap()));
    key
}

/// Mostly narrow ranges, so that clears leave some data.
pub fn range(random: &mut Rng) -> (Vec<u8>, Vec<u8>) {
    let one = key(random);
    let other =
        if random.u8(..5) == 0 { key(random) } else { [&one[..], &[random.u8(..)]].concat() };
    (one.clone().min(other.clone()), successor(&one.max(other)))
}

pub fn commit(random: &mut Rng) -> Commit {
    let mut commit = Commit::default();
    let count = if random.u8(..10) == 0 { 60 } else { 6 };
    for _ in 0..random.usize(..count) {
        let (key, max_length) = (key(random), if random.u8(..30) == 0 { 700 } else { 24 });
        let value: Vec<_> = (0..random.usize(..max_length)).map(|_| random.u8(..)).collect();
        let stamped = [&key[..], &[0; 10], &(key.len() as u32).to_le_bytes()].concat();
        let atomics = [Atomic::Add, Atomic::ByteMax, Atomic::AppendIfFits, Atomic::CompareAndClear];
        let writes = &mut commit.mutations;
        match random.u8(..40) {
            0 => {
                let (begin, end) = range(random);
                writes.push(Op::ClearRange, &begin, &end);
            }
            1 => writes.push(Op::SetStampedKey, &stamped, &value),
            2 => writes.push(Op::SetStampedValue, &key, &stamped),
            3..9 => writes.push(Op::Atomic(random.choice(atomics).unwrap()), &key, &value),
            9..18 => writes.push(Op::Clear, &key, &[]),
            _ => writes.push(Op::Set, &key, &value),
        }
    }
    commit
}

/// Applies a commit to the map, and returns the ranges that it wrote.
pub fn apply(map: &mut Map, commit: &Commit, stamp: Versionstamp) -> Vec<(Vec<u8>, Vec<u8>)> {
    let fill = |bytes: &[u8]| [&bytes[..bytes.len() - 14], &stamp].concat();
    let mut written: Vec<_> =
        commit.write_conflicts.iter().map(|(a, b)| (a.to_vec(), b.to_vec())).collect();
    for Mutation { op, key, param } in commit.mutations.iter() {
        let (key, value) = match op {
            Op::ClearRange => {
                map.retain(|stored, _| !(key..param).contains(&&stored[..]));
                written.push((key.to_vec(), param.to_vec()));
                continue;
            }
            Op::Set => (key.to_vec(), Some(param.to_vec())),
            Op::Clear => (key.to_vec(), None),
            Op::Atomic(atomic) => (key.to_vec(), atomic.apply(map.get(key).map(|v| &v[..]), param)),
            Op::SetStampedKey => (fill(key), Some(param.to_vec())),
            Op::SetStampedValue => (key.to_vec(), Some(fill(param))),
        };
        written.push((key.clone(), successor(&key)));
        match value {
            Some(value) => map.insert(key, value),
            None => map.remove(&key),
        };
    }
    written
}
