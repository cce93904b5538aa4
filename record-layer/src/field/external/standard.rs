//! Times and non-zero integers of `std`.

use std::num::NonZero;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{between, join_nanos, split_nanos};
use crate::field::Field;
use crate::field::shape_builder::ShapeBuilder;
use crate::types::descriptor::{Domain, Node};

fn to_nanos(duration: &Duration) -> i128 {
    join_nanos(duration.as_secs(), duration.subsec_nanos())
}

fn from_nanos(nanos: i128) -> Option<Duration> {
    split_nanos(nanos).map(|(seconds, nanos)| Duration::new(seconds, nanos))
}

scalar! {
    Duration as i128, Duration + Summable,
    domain: between(Duration::ZERO, Duration::MAX),
    encode: |duration| Ok(to_nanos(duration)),
    decode: from_nanos,
}

scalar! {
    SystemTime as i128, Timestamp,
    domain: Domain::Between(join_nanos(i64::MIN, 0), join_nanos(i64::MAX, 999_999_999)),
    encode: |time| Ok(match time.duration_since(UNIX_EPOCH) {
        Ok(after) => to_nanos(&after),
        Err(before) => -to_nanos(&before.duration()),
    }),
    decode: |nanos| match nanos {
        0.. => UNIX_EPOCH.checked_add(from_nanos(nanos)?),
        _ => UNIX_EPOCH.checked_sub(from_nanos(nanos.checked_neg()?)?),
    },
}

fn non_zero_shape<Integer: Field>(shapes: &mut ShapeBuilder) -> Node {
    let Node::Scalar(scalar) = Integer::shape(shapes) else {
        unreachable!("`Integer` is a scalar")
    };
    shapes.limited(scalar, Domain::NonZero)
}

macro_rules! non_zero {
    ($($integer:ty),*) => {$(
        convert! {
            NonZero<$integer> as $integer, non_zero_shape::<$integer>, [KeyField, OrderedKey],
            encode: |number| Ok(number.get()),
            decode: NonZero::new,
        }
    )*};
}
non_zero!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);
