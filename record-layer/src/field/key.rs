//! Which types can be keys and index columns, and what can be passed for them.

use std::collections::{BTreeSet, HashSet, VecDeque};

use super::Field;
use super::key_part::KeyPart;
use crate::codec::row::{Decoder, Encoder};
use crate::error::Result;

/// A type that can be a key or an index column.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a key or an index column",
    label = "not a key type",
    note = "keys are numbers, `bool`, `char`, strings, bytes, UUIDs, dates, times, decimals, newtypes of those, and enums without fields",
    note = "index a collection with `#[index(each)]`, and a struct by one of its fields, as in `index(address.zip)`"
)]
pub trait KeyField: Field {
    /// A copy, for `primary_key`, since a key need not be `Clone`. Each type of this library whose
    /// encoding can fail overrides it, as do newtypes.
    #[doc(hidden)]
    fn clone_key(&self) -> Self {
        Encoder::collect(|out| self.encode(out))
            .and_then(|bytes| Decoder::decode_exact(&bytes, Self::decode))
            .expect("a key decodes from its own encoding")
    }
}

/// A key type whose stored order is the order of its values.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no stored order",
    note = "an enum is a key for equality only: use `eq` or `any_of`, and no `lt`, `gt`, `range`, `asc`, `desc`, `min` or `max`",
    note = "for a struct, use one of its fields, as in `address().zip()`"
)]
pub trait OrderedKey: KeyField {}

/// A key type that is stored as a string.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a string",
    note = "`casefold`, `lowercase` and `text` are for strings and their newtypes; remove the option"
)]
pub trait TextKey: OrderedKey {}

/// A key type that is stored as a byte string.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a byte string")]
pub trait BytesKey: OrderedKey {}

/// A key type that is stored as an integer.
#[diagnostic::on_unimplemented(
    message = "keys of type `{Self}` cannot be generated",
    note = "`next_key` needs a single `#[key]` field that is an integer or a newtype of one"
)]
pub trait IntegerKey: OrderedKey {}

/// A key type that a `sum` can add exactly.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be summed",
    note = "sums are exact, so they take integers, decimals and durations; store a float as a whole number of its smallest unit"
)]
pub trait Summable: OrderedKey {
    /// What the sum is read as.
    type Total: Field;
}

/// A key type, or an `Option` of one.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a key or an index column",
    label = "not a key type",
    note = "keys are numbers, `bool`, `char`, strings, bytes, UUIDs, dates, times, decimals, newtypes of those, and enums without fields",
    note = "index a collection with `#[index(each)]`, and a struct by one of its fields, as in `index(address.zip)`"
)]
pub trait Column: Field {
    /// The type without its `Option`.
    type Value: KeyField;
}

#[diagnostic::do_not_recommend]
impl<K: KeyField> Column for K {
    type Value = K;
}

impl<K: KeyField> Column for Option<K> {
    type Value = K;
}

/// A collection that an `each` index can spread.
#[diagnostic::on_unimplemented(
    message = "`each` needs a list or a set, and `{Self}` is neither",
    note = "remove `each` to index the field as one value"
)]
pub trait Elements {
    /// What the collection holds.
    type Element;
}

macro_rules! elements {
    ($([$($generics:tt)*] $collection:ty),*) => {$(
        impl<$($generics)*> Elements for $collection {
            type Element = T;
        }
    )*};
}
elements!([T] Vec<T>, [T] VecDeque<T>, [T] Box<[T]>, [T] BTreeSet<T>);
elements!([T, S] HashSet<T, S>, [T, const N: usize] [T; N]);

impl<C: Elements> Elements for Option<C> {
    type Element = C::Element;
}

/// A value that can be passed for a column or a key of type `C`.
///
/// That is a `C` or a reference to one, `&str` for a string, `&[u8]` for bytes, a plain value for
/// an optional column, and a tuple of such values for a compound key.
#[diagnostic::on_unimplemented(
    message = "expected a value for a column of type `{C}`, found `{Self}`",
    label = "wrong type for this column",
    note = "pass a `{C}` or a reference to one; a compound key is a tuple"
)]
pub trait Arg<C> {
    /// Appends each column's value, encoded as an `Option` whether or not the column is one.
    #[doc(hidden)]
    fn encode_arg(&self, out: &mut Encoder) -> Result<()>;
}

macro_rules! args {
    ($([$($generics:tt)*] $arg:ty => $($column:ty),+: $write:expr;)*) => {$(
        args!(@each [$($generics)*] $arg, $write, $($column),+);
    )*};
    (@each [$($generics:tt)*] $arg:ty, $write:expr, $column:ty $(, $rest:ty)*) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Arg<$column> for $arg {
            #[inline]
            fn encode_arg(&self, out: &mut Encoder) -> Result<()> {
                let write: fn(&Self, &mut Encoder) -> Result<()> = $write;
                write(self, out)
            }
        }
        args!(@each [$($generics)*] $arg, $write $(, $rest)*);
    };
    (@each [$($generics:tt)*] $arg:ty, $write:expr) => {};
}

args! {
    [K: KeyPart] K => K: K::encode_columns;
    [K: KeyField] K => Option<K>: present;
    [C: Arg<C>] &C => C: |value, out| C::encode_arg(value, out);
    [K: KeyField] &K => Option<K>: |value, out| present(*value, out);
    [K: KeyField] Option<K> => Option<K>: Field::encode;
    [] &str => String, Option<String>: |text, out| present_bytes(text.as_bytes(), out);
    [] &&str => String, Option<String>: |text, out| present_bytes(text.as_bytes(), out);
    [] &str => Box<str>, std::sync::Arc<str>: |text, out| present_bytes(text.as_bytes(), out);
    [K: BytesKey] &[u8] => K: |bytes, out| present_bytes(bytes, out);
    [] &[u8] => Option<Vec<u8>>: |bytes, out| present_bytes(bytes, out);
    [const N: usize] &[u8; N] => Vec<u8>, Option<Vec<u8>>: |bytes, out| present_bytes(*bytes, out);
}

#[inline]
fn present<K: Field>(value: &K, out: &mut Encoder) -> Result<()> {
    out.put(true);
    value.encode(out)
}

#[inline]
fn present_bytes(bytes: &[u8], out: &mut Encoder) -> Result<()> {
    out.put(true);
    out.put_bytes(bytes);
    Ok(())
}

macro_rules! compound_keys {
    ($(($($arg:ident $column:ident $position:tt),+))*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($column, $arg: Arg<$column>),+> Arg<($($column,)+)> for ($($arg,)+) {
            fn encode_arg(&self, out: &mut Encoder) -> Result<()> {
                $(self.$position.encode_arg(out)?;)+
                Ok(())
            }
        }
    )*};
}

compound_keys! {
    (A0 C0 0, A1 C1 1)
    (A0 C0 0, A1 C1 1, A2 C2 2)
    (A0 C0 0, A1 C1 1, A2 C2 2, A3 C3 3)
    (A0 C0 0, A1 C1 1, A2 C2 2, A3 C3 3, A4 C4 4)
    (A0 C0 0, A1 C1 1, A2 C2 2, A3 C3 3, A4 C4 4, A5 C5 5)
    (A0 C0 0, A1 C1 1, A2 C2 2, A3 C3 3, A4 C4 4, A5 C5 5, A6 C6 6)
    (A0 C0 0, A1 C1 1, A2 C2 2, A3 C3 3, A4 C4 4, A5 C5 5, A6 C6 6, A7 C7 7)
}
