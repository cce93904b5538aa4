//! Structs as compound keys. A struct stands for the columns of its fields, in order.

use std::marker::PhantomData;

use super::Field;
use super::key::KeyField;
use crate::codec::row::{Decoder, Encoder};
use crate::error::Result;

/// The type of a `#[key]` field: a [`KeyField`], or a struct of up to 8 key parts that derives `Field`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a key",
    label = "not a key type",
    note = "keys are numbers, `bool`, `char`, strings, bytes, UUIDs, dates, times, decimals, newtypes of those, and enums without fields",
    note = "a struct that derives `Field` and has up to 8 such fields is a compound key"
)]
pub trait KeyPart: Field {
    #[doc(hidden)]
    type Layout: KeyLayout;

    /// Appends each column as an [`Arg`](super::Arg).
    #[doc(hidden)]
    fn encode_columns(&self, out: &mut Encoder) -> Result<()>;

    #[doc(hidden)]
    fn clone_part(&self) -> Self;
}

#[diagnostic::do_not_recommend]
impl<K: KeyField> KeyPart for K {
    type Layout = SingleColumn<K>;

    #[inline]
    fn encode_columns(&self, out: &mut Encoder) -> Result<()> {
        out.put(true);
        self.encode(out)
    }

    #[inline]
    fn clone_part(&self) -> Self {
        self.clone_key()
    }
}

/// A [`KeyPart`] inside any number of `Option`s: what a reference can be, and what `eq` can test.
#[diagnostic::on_unimplemented(
    message = "a field of type `{Self}` cannot be compared, or be a reference",
    label = "not a key type",
    note = "test a list with `contains`, an enum with `is_<variant>()`, and a struct by one of its fields, as in `address().zip()`",
    note = "a reference has the type of its target's key or an `Option` of it; a list of keys takes `each`"
)]
pub trait OptionalKeyPart {
    /// The type without any `Option`.
    type Part: KeyPart;
    /// What it is compared with: a struct, or else the type with one `Option` at most.
    type Argument;
    /// Its columns as a query lists them, followed by `Rest`.
    type Columns<Rest>;
}

#[diagnostic::do_not_recommend]
impl<K: KeyPart> OptionalKeyPart for K {
    type Part = K;
    type Argument = K;
    type Columns<Rest> = <K::Layout as KeyLayout>::Columns<Rest>;
}

#[diagnostic::do_not_recommend]
impl<T: OptionalKeyPart> OptionalKeyPart for Option<T> {
    type Part = T::Part;
    type Argument = <<T::Part as KeyPart>::Layout as KeyLayout>::OptionalArgument<T::Part>;
    type Columns<Rest> = <<T::Part as KeyPart>::Layout as KeyLayout>::OptionalColumns<Rest>;
}

/// Reads past one column's argument.
pub(crate) type ArgumentSkipper = fn(&mut Decoder<'_>) -> Result<()>;

/// A [`SingleColumn`], or the types of a struct's fields as `(First, (Second, ()))`.
#[doc(hidden)]
pub trait KeyLayout {
    type Columns<Rest>;
    type OptionalColumns<Rest>;
    type OptionalArgument<K>;
    const IS_STRUCT: bool = true;

    /// Appends each column's path of field positions. The first field is at `position` in `parent`.
    fn list_columns(parent: &[u16], position: u16, out: &mut Vec<(Vec<u16>, ArgumentSkipper)>);
}

#[doc(hidden)]
pub struct SingleColumn<K>(PhantomData<K>);

impl<K: KeyField> KeyLayout for SingleColumn<K> {
    type Columns<Rest> = (K, Rest);
    type OptionalColumns<Rest> = (Option<K>, Rest);
    type OptionalArgument<Part> = Option<Part>;
    const IS_STRUCT: bool = false;

    fn list_columns(path: &[u16], _: u16, out: &mut Vec<(Vec<u16>, ArgumentSkipper)>) {
        out.push((path.into(), |input| Option::<K>::decode(input).map(drop)));
    }
}

impl KeyLayout for () {
    type Columns<Rest> = Rest;
    type OptionalColumns<Rest> = Rest;
    type OptionalArgument<K> = K;

    fn list_columns(_: &[u16], _: u16, _: &mut Vec<(Vec<u16>, ArgumentSkipper)>) {}
}

impl<First: KeyPart, Others: KeyLayout> KeyLayout for (First, Others) {
    type Columns<Rest> = <First::Layout as KeyLayout>::Columns<Others::Columns<Rest>>;
    type OptionalColumns<Rest> =
        <First::Layout as KeyLayout>::OptionalColumns<Others::OptionalColumns<Rest>>;
    type OptionalArgument<K> = K;

    fn list_columns(parent: &[u16], position: u16, out: &mut Vec<(Vec<u16>, ArgumentSkipper)>) {
        First::Layout::list_columns(&[parent, &[position]].concat(), 0, out);
        Others::list_columns(parent, position + 1, out);
    }
}
