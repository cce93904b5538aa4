//! Boundaries among the elements of one column, for ranges and prefixes of its values.

use std::ops::Bound;

use smallvec::SmallVec;

use super::key::{KeyCodec, invert};
use super::row::Decoder;
use crate::error::{Result, error};
use crate::types::scalar::Scalar;
use crate::types::value::Value;

/// A byte string between two elements: an element, its range end, or a prefix of elements.
pub(crate) type Boundary = SmallVec<u8, 24>;

/// The element of `None`, which is the lowest.
pub(crate) const NONE_ELEMENT: &[u8] = &[0x00];
/// Above `None` and below every value.
pub(crate) const VALUES_BEGIN: &[u8] = &[0x00, 0xFF];
/// Above every value.
pub(crate) const VALUES_END: &[u8] = &[0xFF];

/// The boundary after `element` and after every key that starts with it.
pub(crate) fn get_boundary_after(element: &[u8]) -> Boundary {
    let mut boundary = Boundary::from(element);
    boundary.push(0xFF);
    boundary
}

/// The boundary above everything that starts with `prefix`.
fn get_prefix_end(prefix: &[u8]) -> Boundary {
    // An element's type code is below 0xFF, so some byte can be raised.
    let mut end =
        Boundary::from(&prefix[..=prefix.iter().rposition(|&byte| byte != 0xFF).unwrap_or(0)]);
    *end.last_mut().expect("a prefix has a type code") += 1;
    end
}

/// What the descending forms of the elements that start with `prefix` start with.
fn invert_prefix(prefix: &[u8]) -> Vec<u8> {
    let mut inverse = prefix.to_vec();
    invert(&mut inverse, 0);
    inverse.pop();
    inverse
}

impl KeyCodec {
    /// The begin and end of the elements between two bounds, whose values are among `arguments`.
    /// `None` is in no range.
    pub fn pack_range(
        &self,
        start: Bound<()>,
        end: Bound<()>,
        arguments: &mut Decoder<'_>,
    ) -> Result<(Boundary, Boundary)> {
        let mut pack_bound = |bound: Bound<()>| {
            let mut element = Vec::with_capacity(24);
            match bound {
                Bound::Unbounded => self.pack(None, &mut element),
                _ => self.pack_arg(arguments, &mut element)?,
            }
            Result::<_>::Ok(element)
        };
        let (lower, upper) = (pack_bound(start)?, pack_bound(end)?);
        // In a descending column, the side of an element that is towards greater values comes first.
        let get_side = |element: &[u8], is_above: bool| {
            if is_above != self.desc { get_boundary_after(element) } else { element.into() }
        };
        let lower = get_side(&lower, start != Bound::Included(()));
        let upper = match end {
            Bound::Unbounded if self.desc => Boundary::new(),
            Bound::Unbounded => VALUES_END.into(),
            _ => get_side(&upper, end == Bound::Included(())),
        };
        Ok(if self.desc { (upper, lower) } else { (lower, upper) })
    }

    /// The begin and end of the elements of all strings or bytes that start with `prefix`.
    pub fn pack_prefix_range(&self, prefix: Option<Value<'_>>) -> Result<(Boundary, Boundary)> {
        if prefix.is_none() || !matches!(self.scalar(), Some(Scalar::String | Scalar::Bytes)) {
            return Err(error!(InvalidInput, "only a string or bytes can have a prefix"));
        }
        self.check_analysis(prefix.as_ref())?;
        let mut begin = Vec::with_capacity(24);
        self.pack_ascending(prefix, &mut begin);
        begin.pop();
        let begin = if self.desc { invert_prefix(&begin) } else { begin };
        Ok((begin[..].into(), get_prefix_end(&begin)))
    }

    /// This column's element for the value whose plain, ascending element is `element`.
    pub fn convert_element(&self, mut element: &[u8]) -> Result<Boundary> {
        if !self.desc && self.transform.is_none() {
            return Ok(element.into());
        }
        let mut converted = Vec::with_capacity(element.len() + 8);
        let value = self.unpack_as(&mut element, false)?;
        self.check_analysis(value.as_ref())?;
        self.pack(value, &mut converted);
        Ok(converted[..].into())
    }

    /// The begin and end in this column of an interval of ascending elements.
    pub fn convert_interval(&self, begin: &[u8], end: &[u8]) -> (Boundary, Boundary) {
        // The elements from a boundary on are those whose inverse starts with its inverse, or is less.
        let invert_boundary = |boundary| get_prefix_end(&invert_prefix(boundary));
        if self.desc {
            (invert_boundary(end), invert_boundary(begin))
        } else {
            (begin.into(), end.into())
        }
    }
}
