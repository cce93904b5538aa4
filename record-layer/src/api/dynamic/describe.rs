//! What the catalog says about a type and its indexes.

use super::RecordType;
use crate::catalog::definition::IndexState;
use crate::catalog::index_spec::IndexKind;
use crate::codec::encode_value::encode_value;
use crate::codec::row::Encoder;
use crate::error::{Result, report_not_found};
use crate::metadata::index::Index;
use crate::types::descriptor::{Member, Members, Node, NodeId, Shape};
use crate::types::value::Value;

/// A column of a key or an index.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Column {
    /// The path to its field, such as `address.zip`.
    pub name: String,
    /// A shape that holds the type of its values, at `node`.
    pub shape: Shape,
    /// The type of its values: a scalar or an enum without fields, or an option of one.
    pub node: NodeId,
    /// Whether its values are the elements of a collection.
    pub each: bool,
    /// Whether greater values come first.
    pub desc: bool,
    /// Whether strings are indexed, and looked up, in lower case.
    pub lowercase: bool,
    /// Whether strings are indexed, and looked up, in NFKC with full case folding.
    pub casefold: bool,
}

/// An index of a [`RecordType`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexInfo {
    /// The name of its constructor, such as `by_city_age`.
    pub name: String,
    /// What is done with the columns.
    pub kind: IndexKind,
    /// Its columns. For a sum, minimum or maximum, the last is the measured one.
    pub columns: Vec<Column>,
    /// The conditions of a partial index, which must all hold: `status = Open`, `age >= 18`.
    pub when: Vec<String>,
    /// The fields that its entries hold a copy of.
    pub covering: Vec<String>,
    /// Whether it can answer queries.
    pub state: IndexState,
}

impl Column {
    pub(super) fn of(column: &crate::expression::key::Column) -> Self {
        let (codec, mut shape) = (&column.codec, Shape::default());
        let optional = shape.reserve();
        let node = codec.scalar().map(Node::Scalar).unwrap_or_else(|| {
            let unit = shape.add(Node::Struct(Members::default()));
            let variants =
                codec.variant_names().into_iter().map(|name| Member::new(name, unit, &[]));
            Node::Enum(Members::new(variants.collect(), &[]))
        });
        let required = shape.add(node);
        shape.fill(optional, Node::Option(required));
        Self {
            name: column.name.clone(),
            shape,
            node: if codec.optional { optional } else { required },
            each: column.is_each(),
            desc: codec.desc,
            lowercase: column.spec.lowercase,
            casefold: column.spec.casefold,
        }
    }

    /// Writes `value` as an [`Arg`](crate::Arg), which is encoded like an option.
    pub(super) fn encode_arg(&self, value: &Value<'_>, out: &mut Encoder) -> Result<()> {
        if self.node != Shape::ROOT {
            out.put(true);
        }
        encode_value(&self.shape, self.node, value, out)
            .map_err(|error| error.context(format_args!("column `{}`", self.name)))
    }
}

impl RecordType {
    /// Its stored name.
    pub fn name(&self) -> &str {
        &self.table().definition.name
    }

    /// The shape in which records are read and written: this program's if it declares the type,
    /// and otherwise the latest.
    pub fn shape(&self) -> &Shape {
        self.table().shape()
    }

    /// Every shape that a stored record may have, oldest first.
    pub fn versions(&self) -> &[Shape] {
        &self.table().definition.versions
    }

    /// The columns of its key.
    pub fn key(&self) -> Vec<Column> {
        self.table().key.iter().map(Column::of).collect()
    }

    /// Its indexes.
    pub fn indexes(&self) -> Result<Vec<IndexInfo>> {
        self.own_indexes().map(|index| self.info(index)).collect()
    }

    /// The index that [`Store::drop_index`](crate::Store::drop_index) selects by `name`, which may
    /// be `name@id`.
    pub fn resolve_index(&self, name: &str) -> Result<IndexInfo> {
        let id = self.table().definition.resolve_index_name(name)?.id;
        self.info(self.schema.index(id).expect("each definition is compiled").1)
    }

    /// The indexes, without the copies that a repair is building.
    pub(super) fn own_indexes(&self) -> impl Iterator<Item = &Index> {
        self.table().indexes.iter().filter(|index| index.definition.copy_of.is_none())
    }

    pub(super) fn index(&self, name: &str) -> Result<&Index> {
        self.own_indexes().find(|index| index.definition.name == name).ok_or_else(|| {
            let names = self.own_indexes().map(|index| &index.definition.name[..]);
            report_not_found(&format!("{} index", self.name()), name, names)
                .with_index(self.name(), name)
        })
    }

    fn info(&self, index: &Index) -> Result<IndexInfo> {
        let (spec, latest) = (&index.definition.spec, self.table().definition.latest());
        let when = spec.when.iter().map(|condition| condition.describe(latest));
        let covering = spec.covering.iter().filter_map(|&id| latest.fields().find(id));
        Ok(IndexInfo {
            name: index.definition.name.clone(),
            kind: spec.kind.clone(),
            columns: index.args.iter().map(Column::of).collect(),
            when: when.collect::<Result<_>>()?,
            covering: covering.map(|(_, field)| field.name.clone()).collect(),
            state: index.definition.state.clone(),
        })
    }
}
