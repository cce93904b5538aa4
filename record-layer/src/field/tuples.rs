//! Tuples as fields. They are stored as structs whose fields are named `0`, `1` and so on.

use std::marker::PhantomData;

use super::Field;
use super::path::FieldAt;
use super::shape_builder::ShapeBuilder;
use crate::codec::row::{Decoder, Encoder};
use crate::error::Result;
use crate::types::descriptor::{Member, Members, Node};

/// Implements `Field` for each tuple that the first list and a prefix of the second make.
macro_rules! tuples {
    ([$($part:ident $position:tt)*] $next:ident $next_position:tt $($rest:tt)*) => {
        tuple!($($part $position)* $next $next_position);
        tuples!([$($part $position)* $next $next_position] $($rest)*);
    };
    ([$($done:tt)*]) => {};
}

macro_rules! tuple {
    ($($part:ident $position:tt)+) => {
        impl<$($part: Field),+> Field for ($($part,)+) {
            fn shape(shapes: &mut ShapeBuilder) -> Node {
                let fields =
                    vec![$(Member::new(stringify!($position), shapes.of::<$part>(), &[])),+];
                Node::Struct(Members::new(fields, &[]))
            }

            #[inline]
            fn encode(&self, out: &mut Encoder) -> Result<()> {
                $(self.$position.encode(out)?;)+
                Ok(())
            }

            #[inline]
            fn decode(input: &mut Decoder<'_>) -> Result<Self> {
                Ok(($($part::decode(input)?,)+))
            }
        }

        positions!([$($part)+] $($part $position)+);
    };
}

macro_rules! positions {
    ([$($all:ident)+] $part:ident $position:tt $($rest:tt)*) => {
        #[doc(hidden)]
        #[diagnostic::do_not_recommend]
        impl<$($all),+> FieldAt<$position> for ($($all,)+) {
            type Type = $part;
        }

        positions!([$($all)+] $($rest)*);
    };
    ([$($all:ident)+]) => {};
}

tuples!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);

macro_rules! empty {
    ($([$($generics:tt)*] $type:ty = $value:expr;)*) => {$(
        impl<$($generics)*> Field for $type {
            fn shape(_: &mut ShapeBuilder) -> Node {
                Node::Struct(Members::default())
            }

            fn encode(&self, _: &mut Encoder) -> Result<()> {
                Ok(())
            }

            fn decode(_: &mut Decoder<'_>) -> Result<Self> {
                Ok($value)
            }
        }
    )*};
}
empty! {
    [] () = ();
    [T: ?Sized + 'static] PhantomData<T> = PhantomData;
}
