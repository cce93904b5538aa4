//! Handing a commit to the client library.

use foundationdb::options::{ConflictRangeType, MutationType, TransactionOption};
use foundationdb::{FdbResult, Transaction};

use super::convert_error;
use crate::engine::Commit;
use crate::engine::reply::Reply;
use crate::error::{Error, ErrorKind, Result, code};
use crate::mutation::{Atomic, Mutation, Op, Versionstamp};

/// Commits on a fresh transaction, since the snapshot's own may still be shared with readers.
pub(super) fn send(transaction: Transaction, commit: &Commit) -> Result<Reply<Versionstamp>> {
    fill_transaction(&transaction, commit).map_err(convert_error)?;
    if can_report_conflicts(commit) {
        transaction.set_option(TransactionOption::ReportConflictingKeys).map_err(convert_error)?;
    }
    let stamp = transaction.get_versionstamp();
    let outcome = transaction.commit();
    Ok(Reply::later(async {
        let failure = match outcome.await {
            Ok(_still_alive) => {
                let stamp =
                    stamp.await.map_err(|error| unknown_result_error(convert_error(error)))?;
                return Ok(*stamp.first_chunk().expect("a versionstamp has ten bytes"));
            }
            Err(failure) => failure,
        };
        let error = convert_error(*failure);
        Err(match error.kind() {
            ErrorKind::Conflict => {
                // The client library already holds these. Without them it is still a conflict.
                let ranges = failure.conflicting_keys().await.unwrap_or_default();
                Error::conflict(ranges.first().map(|range| range.begin()))
            }
            // Only these prove that the commit was not applied.
            ErrorKind::TooOld
            | ErrorKind::Unavailable
            | ErrorKind::TooLarge
            | ErrorKind::InvalidInput => error,
            _ => unknown_result_error(error),
        })
    }))
}

/// The `foundationdb` crate reads only the first 4,096 bytes of a report, and in a debug build
/// panics if that ends within a range.
fn can_report_conflicts(commit: &Commit) -> bool {
    const REPORT_BYTES_PER_RANGE: usize = 100;
    let ranges = &commit.read_conflicts;
    ranges.byte_len() + ranges.len() * REPORT_BYTES_PER_RANGE < 4096
}

fn fill_transaction(transaction: &Transaction, commit: &Commit) -> FdbResult<()> {
    if let Some(snapshot) = &commit.snapshot {
        transaction.set_read_version(snapshot.version().cast_signed());
    }
    for (begin, end) in commit.read_conflicts.iter() {
        transaction.add_conflict_range(begin, end, ConflictRangeType::Read)?;
    }
    for (begin, end) in commit.write_conflicts.iter() {
        transaction.add_conflict_range(begin, end, ConflictRangeType::Write)?;
    }
    for Mutation { op, key, param } in commit.mutations.iter() {
        let combine = |kind| transaction.atomic_op(key, param, kind);
        match op {
            Op::Set => transaction.set(key, param),
            Op::Clear => transaction.clear(key),
            Op::ClearRange => transaction.clear_range(key, param),
            Op::SetStampedKey => combine(MutationType::SetVersionstampedKey),
            Op::SetStampedValue => combine(MutationType::SetVersionstampedValue),
            Op::Atomic(atomic) => combine(mutation_type(atomic)),
        }
    }
    Ok(())
}

fn mutation_type(atomic: Atomic) -> MutationType {
    match atomic {
        Atomic::Add => MutationType::Add,
        Atomic::BitAnd => MutationType::BitAnd,
        Atomic::BitOr => MutationType::BitOr,
        Atomic::BitXor => MutationType::BitXor,
        Atomic::Min => MutationType::Min,
        Atomic::Max => MutationType::Max,
        Atomic::ByteMin => MutationType::ByteMin,
        Atomic::ByteMax => MutationType::ByteMax,
        Atomic::AppendIfFits => MutationType::AppendIfFits,
        Atomic::CompareAndClear => MutationType::CompareAndClear,
    }
}

fn unknown_result_error(cause: Error) -> Error {
    Error::coded(code::COMMIT_UNKNOWN_RESULT, format!("the commit's reply was lost: {cause}"))
}
