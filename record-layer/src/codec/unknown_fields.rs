//! Preserves the fields that an older client does not know when it replaces a record.
//!
//! Both records are in the latest version here: the stored one, and the client's, whose unknown
//! fields hold their defaults.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::row::{Decoder, Encoder};
use crate::error::{Result, error};
use crate::types::descriptor::{MemberId, Node, NodeId, Shape};

pub(crate) struct UnknownFieldMerger<'a> {
    latest: &'a Shape,
    known: HashSet<MemberId>,
}

impl<'a> UnknownFieldMerger<'a> {
    pub fn new(declared: &Shape, latest: &'a Shape) -> Self {
        let fields = declared.nodes.iter().flat_map(|node| match node {
            Node::Struct(fields) => &fields.list[..],
            _ => &[],
        });
        Self { latest, known: fields.map(|field| field.id).collect() }
    }

    /// `new` with the unknown fields of `old`.
    pub fn merge_unknown_fields(&self, new: &[u8], old: &[u8]) -> Result<Vec<u8>> {
        Encoder::collect(|out| self.merge(Shape::ROOT, new, old, out))
    }

    fn merge(&self, id: NodeId, new: &[u8], old: &[u8], out: &mut Encoder) -> Result<()> {
        let shape = self.latest;
        let (mut new, mut old) = (Decoder::new(new), Decoder::new(old));
        match shape[id] {
            Node::Struct(ref fields) => {
                for field in &fields.list {
                    let (new, old) =
                        (shape.take(field.node, &mut new)?, shape.take(field.node, &mut old)?);
                    if self.known.contains(&field.id) {
                        self.merge(field.node, new, old, out)
                            .map_err(|error| error.context(format_args!("`{}`", field.name)))?;
                    } else {
                        out.put_raw(old);
                    }
                }
                return Ok(());
            }
            Node::Option(inner) if new.rest.starts_with(&[1]) && old.rest.starts_with(&[1]) => {
                out.put(true);
                return self.merge(inner, &new.rest[1..], &old.rest[1..], out);
            }
            Node::Enum(ref variants) => {
                let position = new.variant(variants.list.len())?;
                out.variant(position as u32);
                if position == old.variant(variants.list.len())? {
                    return self.merge(variants.list[position].node, new.rest, old.rest, out);
                }
            }
            Node::List(item, _) if self.has_unknown_fields(item) => {
                return self.merge_list(item, new, old, out);
            }
            Node::Map(key, value) => return self.merge_map(key, value, new, old, out),
            _ => {}
        }
        out.put_raw(new.rest);
        Ok(())
    }

    /// An item with unchanged known fields matches the old one, wherever it moved. An edited item
    /// matches the old one at its position.
    fn merge_list(
        &self,
        item: NodeId,
        mut new: Decoder<'_>,
        mut old: Decoder<'_>,
        out: &mut Encoder,
    ) -> Result<()> {
        let new = new.list(|input| self.latest.take(item, input))?;
        let old = old.list(|input| self.latest.take(item, input))?;
        let projections = new
            .iter()
            .map(|value| self.project_known_fields(item, value))
            .collect::<Result<Vec<_>>>()?;
        let (same_length, mut sources) = (new.len() == old.len(), vec![None; new.len()]);
        let mut by_projection = HashMap::<_, VecDeque<usize>>::default();
        for (position, value) in old.iter().enumerate() {
            // Among items with equal known fields, one at an unchanged position matches itself.
            match self.project_known_fields(item, value)? {
                projection if same_length && projection == projections[position] => {
                    sources[position] = Some(position)
                }
                projection => by_projection.entry(projection).or_default().push_back(position),
            }
        }
        for (source, projection) in sources.iter_mut().zip(&projections) {
            *source = source.or_else(|| by_projection.get_mut(projection)?.pop_front());
        }
        let mut unclaimed: HashSet<usize> = by_projection.into_values().flatten().collect();
        let edits = unclaimed.len();
        for (position, source) in sources.iter_mut().enumerate() {
            // After an insertion or a removal, a position does not identify one of several edited
            // items.
            if source.is_none() && (same_length || edits == 1) {
                *source = unclaimed.take(&position);
            }
        }
        if !unclaimed.is_empty() && sources.contains(&None) {
            return Err(error!(
                SchemaMismatch,
                "the list's items have fields that this client does not know, and some were both edited \
                 and moved; do one at a time, or upgrade"
            ));
        }
        out.list(new.iter().zip(sources), |(value, source), out| {
            self.merge(item, value, source.map_or(*value, |position| old[position]), out)
        })
    }

    fn merge_map(
        &self,
        key: NodeId,
        value: NodeId,
        mut new: Decoder<'_>,
        mut old: Decoder<'_>,
        out: &mut Encoder,
    ) -> Result<()> {
        let shape = self.latest;
        let mut stored = HashMap::default();
        for _ in 0..old.take_length()? {
            let entry = (shape.take(key, &mut old)?, shape.take(value, &mut old)?);
            stored.insert(self.project_known_fields(key, entry.0)?, entry);
        }
        out.list(0..new.take_length()?, |_, out| {
            let entry = (shape.take(key, &mut new)?, shape.take(value, &mut new)?);
            let source = stored.get(&self.project_known_fields(key, entry.0)?).unwrap_or(&entry);
            out.put_raw(source.0);
            self.merge(value, entry.1, source.1, out)
        })
    }

    /// Whether a value of this type can hold a field that the client does not know.
    fn has_unknown_fields(&self, id: NodeId) -> bool {
        let (mut pending, mut seen) = (vec![id], HashSet::default());
        while let Some(id) = pending.pop() {
            match &self.latest[id] {
                _ if !seen.insert(id) => {}
                Node::Scalar(_) => {}
                Node::Option(inner) | Node::List(inner, _) => pending.push(*inner),
                Node::Map(key, value) => pending.extend([key, value]),
                Node::Struct(fields)
                    if fields.list.iter().any(|field| !self.known.contains(&field.id)) =>
                {
                    return true;
                }
                Node::Struct(members) | Node::Enum(members) => {
                    pending.extend(members.list.iter().map(|member| member.node));
                }
            }
        }
        false
    }

    /// The fields of `value` that the client declares.
    fn project_known_fields(&self, id: NodeId, value: &[u8]) -> Result<Vec<u8>> {
        Encoder::collect(|out| self.write_known_fields(id, &mut Decoder::new(value), out))
    }

    fn write_known_fields(
        &self,
        id: NodeId,
        input: &mut Decoder<'_>,
        out: &mut Encoder,
    ) -> Result<()> {
        input.nested(|input| match self.latest[id] {
            Node::Struct(ref fields) => fields.list.iter().try_for_each(|field| {
                if self.known.contains(&field.id) {
                    self.write_known_fields(field.node, input, out)
                } else {
                    self.latest.skip(field.node, input)
                }
            }),
            Node::Enum(ref variants) => {
                let position = input.variant(variants.list.len())?;
                out.variant(position as u32);
                self.write_known_fields(variants.list[position].node, input, out)
            }
            Node::Option(inner) => out.list(0..usize::from(input.take::<bool>()?), |_, out| {
                self.write_known_fields(inner, input, out)
            }),
            Node::List(item, _) => out
                .list(0..input.take_length()?, |_, out| self.write_known_fields(item, input, out)),
            Node::Map(key, value) => out.list(0..input.take_length()?, |_, out| {
                self.write_known_fields(key, input, out)?;
                self.write_known_fields(value, input, out)
            }),
            Node::Scalar(_) => self.latest.take(id, input).map(|value| out.put_raw(value)),
        })
    }
}
