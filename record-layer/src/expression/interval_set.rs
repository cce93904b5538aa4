//! Sets of column values, as intervals over their ascending tuple elements.
//!
//! Every comparison becomes such a set, so one representation filters a row, bounds an index scan
//! and proves that a predicate implies the condition of a partial index.

use kv_core::keys::{compare_keys, load_prefix_u64};
use smallvec::SmallVec;

use crate::codec::key::is_element;
use crate::codec::key_bounds::{
    Boundary, NONE_ELEMENT, VALUES_BEGIN, VALUES_END, get_boundary_after,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct IntervalSet {
    /// Strictly ascending: the inclusive begin and the exclusive end of each interval in turn.
    boundaries: SmallVec<Boundary, 2>,
}

impl IntervalSet {
    pub fn from_interval(begin: &[u8], end: &[u8]) -> Self {
        let boundaries = [begin, end].into_iter().filter(|_| begin < end).map(Boundary::from);
        Self { boundaries: boundaries.collect() }
    }

    pub fn from_point(element: &[u8]) -> Self {
        Self { boundaries: [element.into(), get_boundary_after(element)].into() }
    }

    /// The set of `elements`, which may repeat and come in any order.
    pub fn from_points(elements: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        let elements = Vec::from_iter(elements);
        let mut elements = Vec::from_iter(
            elements.iter().map(|element| (load_prefix_u64(element.as_ref()), element.as_ref())),
        );
        elements.sort_unstable();
        Self::from_sorted_intervals(
            elements.iter().map(|&(_, element)| (element.into(), get_boundary_after(element))),
        )
    }

    fn from_sorted_intervals(
        intervals: impl ExactSizeIterator<Item = (Boundary, Boundary)>,
    ) -> Self {
        let mut boundaries = SmallVec::<Boundary, 2>::with_capacity(2 * intervals.len());
        for (begin, end) in intervals {
            match boundaries.last_mut() {
                Some(last_end) if compare_keys(last_end, &begin).is_ge() => {
                    if *last_end < end {
                        *last_end = end
                    }
                }
                _ => {
                    boundaries.push(begin);
                    boundaries.push(end)
                }
            }
        }
        Self { boundaries }
    }

    pub fn unite(sets: Vec<Self>) -> Self {
        let mut intervals = Vec::from_iter(sets.iter().flat_map(Self::iter));
        intervals.sort_unstable();
        Self::from_sorted_intervals(
            intervals.into_iter().map(|(begin, end)| (begin.into(), end.into())),
        )
    }

    pub fn intersect(sets: Vec<Self>) -> Self {
        Self::unite(sets.into_iter().map(Self::complement).collect()).complement()
    }

    /// All other values, `None` included.
    pub fn complement(mut self) -> Self {
        match self.boundaries.first() {
            Some(first) if **first == *NONE_ELEMENT => _ = self.boundaries.remove(0),
            _ => self.boundaries.insert(0, NONE_ELEMENT.into()),
        }
        match self.boundaries.last() {
            Some(last) if **last == *VALUES_END => _ = self.boundaries.pop(),
            _ => self.boundaries.push(VALUES_END.into()),
        }
        self
    }

    /// The same set without `None`.
    pub fn remove_none(mut self) -> Self {
        if self.contains(NONE_ELEMENT) {
            self.boundaries[0] = VALUES_BEGIN.into();
            if self.boundaries[0] == self.boundaries[1] {
                self.boundaries.drain(..2);
            }
        }
        self
    }

    #[inline]
    pub fn contains(&self, element: &[u8]) -> bool {
        match &self.boundaries[..] {
            [begin, end] => {
                compare_keys(begin, element).is_le() && compare_keys(element, end).is_lt()
            }
            boundaries => {
                boundaries.partition_point(|boundary| compare_keys(boundary, element).is_le()) % 2
                    == 1
            }
        }
    }

    /// Whether one interval of this set holds all of the interval from `begin` up to `end`.
    pub fn contains_interval(&self, begin: &[u8], end: &[u8]) -> bool {
        let next = self.boundaries.partition_point(|boundary| **boundary <= *begin);
        next % 2 == 1 && *end <= *self.boundaries[next]
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.iter().all(|(begin, end)| other.contains_interval(begin, end))
    }

    pub fn is_empty(&self) -> bool {
        self.boundaries.is_empty()
    }

    /// Whether each interval has a lower and an upper bound, as `range(a..b)` and `eq` have.
    pub fn is_bounded(&self) -> bool {
        self.iter()
            .all(|(begin, end)| end != VALUES_END && (begin > VALUES_BEGIN || end == VALUES_BEGIN))
    }

    /// The begin and end of each interval, ascending.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&[u8], &[u8])> + ExactSizeIterator {
        self.boundaries.as_chunks::<2>().0.iter().map(|[begin, end]| (&begin[..], &end[..]))
    }

    /// The elements, if each interval holds exactly one.
    pub fn get_points(&self) -> Option<impl ExactSizeIterator<Item = &[u8]>> {
        let is_point = |(begin, end): (&[u8], &[u8])| {
            end.strip_suffix(&[0xFF]) == Some(begin) && is_element(begin)
        };
        self.iter().all(is_point).then(|| self.iter().map(|(begin, _)| begin))
    }

    /// The only element, if the set has exactly one.
    pub fn get_single_point(&self) -> Option<&[u8]> {
        (self.boundaries.len() == 2).then(|| self.get_points())??.next()
    }
}
