//! Rewrites a value of one version as another, matching fields and variants by id.
//!
//! The operations are compiled once for a pair of versions and then work from bytes to bytes, so a
//! derived `decode` only ever reads its own version.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::row::{Decoder, Encoder};
use crate::error::{Result, error};
use crate::types::descriptor::{Member, MemberId, Node, NodeId, Shape};
use crate::types::equivalence::is_equivalent;
use crate::types::scalar::Scalar;

type OpId = usize;

enum TranscodeOp {
    /// Both versions write this type alike.
    Copy(NodeId),
    Integer {
        from: Scalar,
        to: Scalar,
    },
    Wrap(OpId),
    Unwrap(OpId),
    Option(OpId),
    List(OpId),
    Map(OpId, OpId),
    Struct {
        source: Vec<NodeId>,
        fields: Vec<FieldOp>,
    },
    /// For each source variant, the target's position and how to fill it, or else its name.
    Enum(Vec<Result<(u32, OpId), String>>),
    Incompatible,
}

enum FieldOp {
    Copy(usize),
    Convert { position: usize, op: OpId, name: String },
    Constant(Vec<u8>),
    Retired(String),
}

pub(crate) struct Transcoder {
    from: usize,
    ops: Vec<TranscodeOp>,
    /// Set when the change only adds fields at the end, so that a value needs no parsing.
    suffix: Option<Vec<u8>>,
}

impl Transcoder {
    /// Converts whole records.
    pub fn new(versions: &[Shape], from: usize, to: usize) -> Self {
        Self::compile(versions, from, to, |compiler| {
            compiler.compile_op(Shape::ROOT, Shape::ROOT);
        })
    }

    /// Converts the given fields of a record, written one after another.
    pub fn for_fields(versions: &[Shape], from: usize, to: usize, ids: &[MemberId]) -> Self {
        let pick = |version: usize| -> Vec<Member> {
            let fields = versions[version].fields();
            ids.iter().filter_map(|&id| Some(fields.find(id)?.1.clone())).collect()
        };
        Self::compile(versions, from, to, |compiler| {
            compiler.ops.push(TranscodeOp::Incompatible);
            compiler.ops[0] = compiler.compile_fields(&pick(from), &pick(to));
        })
    }

    fn compile(
        versions: &[Shape],
        from: usize,
        to: usize,
        root: impl FnOnce(&mut Compiler),
    ) -> Self {
        let mut compiler =
            Compiler { versions, from, to, ops: Vec::new(), done: HashMap::default() };
        root(&mut compiler);
        Self { from, suffix: get_appended_suffix(&compiler.ops[0]), ops: compiler.ops }
    }

    pub fn convert(&self, versions: &[Shape], value: &[u8]) -> Result<Vec<u8>> {
        if let Some(suffix) = &self.suffix {
            return Ok([value, suffix].concat());
        }
        let mut out = Encoder::with_capacity(value.len() + 32);
        Decoder::decode_exact(value, |input| {
            self.run_op(0, &versions[self.from], input, &mut out)
        })?;
        Ok(out.bytes)
    }

    fn run_op(
        &self,
        op: OpId,
        shape: &Shape,
        input: &mut Decoder<'_>,
        out: &mut Encoder,
    ) -> Result<()> {
        input.nested(|input| {
            match self.ops[op] {
                TranscodeOp::Copy(node) => out.put_raw(shape.take(node, input)?),
                TranscodeOp::Integer { from, to } => {
                    let number = from.read(input)?;
                    to.write(&number, out).ok_or_else(|| {
                        error!(
                            SchemaMismatch,
                            "{} does not fit this client's {to}",
                            number.to_literal()
                        )
                    })?;
                }
                TranscodeOp::Wrap(inner) => {
                    out.put(true);
                    self.run_op(inner, shape, input, out)?;
                }
                TranscodeOp::Unwrap(inner) if input.take()? => {
                    self.run_op(inner, shape, input, out)?
                }
                TranscodeOp::Unwrap(_) => {
                    return Err(error!(
                        SchemaMismatch,
                        "the stored value is `None`, and this client needs a value"
                    ));
                }
                TranscodeOp::Option(inner) => {
                    let present: bool = input.take()?;
                    out.put(present);
                    if present {
                        self.run_op(inner, shape, input, out)?;
                    }
                }
                TranscodeOp::List(item) => self.transcode_items(&[item], shape, input, out)?,
                TranscodeOp::Map(key, value) => {
                    self.transcode_items(&[key, value], shape, input, out)?
                }
                TranscodeOp::Struct { ref source, ref fields } => {
                    self.transcode_fields(source, fields, shape, input, out)?
                }
                TranscodeOp::Enum(ref variants) => match variants[input.variant(variants.len())?] {
                    Ok((position, fields)) => {
                        out.variant(position);
                        self.run_op(fields, shape, input, out)?;
                    }
                    Err(ref name) => {
                        return Err(error!(SchemaMismatch, "this client has no variant `{name}`"));
                    }
                },
                TranscodeOp::Incompatible => {
                    return Err(error!(
                        Corrupt,
                        "stored version {} of the type is incompatible with another", self.from
                    ));
                }
            }
            Ok(())
        })
    }

    fn transcode_items(
        &self,
        ops: &[OpId],
        shape: &Shape,
        input: &mut Decoder<'_>,
        out: &mut Encoder,
    ) -> Result<()> {
        let length = input.take_length()?;
        out.put(length as u64);
        (0..length).flat_map(|_| ops).try_for_each(|&op| self.run_op(op, shape, input, out))
    }

    fn transcode_fields(
        &self,
        source: &[NodeId],
        fields: &[FieldOp],
        shape: &Shape,
        input: &mut Decoder<'_>,
        out: &mut Encoder,
    ) -> Result<()> {
        let mut spans = SmallVec::<&[u8], 16>::new();
        for &node in source {
            spans.push(shape.take(node, input)?);
        }
        for field in fields {
            match field {
                FieldOp::Copy(position) => out.put_raw(spans[*position]),
                FieldOp::Constant(value) => out.put_raw(value),
                FieldOp::Convert { position, op, name } => self
                    .run_op(*op, shape, &mut input.at_same_depth(spans[*position]), out)
                    .map_err(|error| error.context(format_args!("`{name}`")))?,
                FieldOp::Retired(name) => {
                    return Err(error!(
                        SchemaMismatch,
                        "this client needs `{name}`, which a newer one retired"
                    ));
                }
            }
        }
        Ok(())
    }
}

/// The bytes that a struct operation appends, if it leaves all else as it is.
fn get_appended_suffix(op: &TranscodeOp) -> Option<Vec<u8>> {
    let TranscodeOp::Struct { source, fields } = op else { return None };
    let (kept, added) = fields.split_at_checked(source.len())?;
    let in_place =
        kept.iter().enumerate().all(|(i, field)| matches!(field, FieldOp::Copy(j) if i == *j));
    let constants = added.iter().map(|field| match field {
        FieldOp::Constant(value) => Some(&value[..]),
        _ => None,
    });
    Some(constants.collect::<Option<Vec<_>>>().filter(|_| in_place)?.concat())
}

struct Compiler<'a> {
    versions: &'a [Shape],
    from: usize,
    to: usize,
    ops: Vec<TranscodeOp>,
    done: HashMap<(NodeId, NodeId), OpId>,
}

impl Compiler<'_> {
    fn compile_op(&mut self, from: NodeId, to: NodeId) -> OpId {
        if let Some(&op) = self.done.get(&(from, to)) {
            return op;
        }
        let id = self.ops.len();
        self.ops.push(TranscodeOp::Incompatible);
        self.done.insert((from, to), id);
        let (source, target) = (&self.versions[self.from], &self.versions[self.to]);
        let is_unchanged = is_equivalent((source, from), (target, to), |a, b| {
            a.list.iter().zip(&b.list).all(|(a, b)| a.id == b.id)
        });
        self.ops[id] = match (&source[from], &target[to]) {
            _ if is_unchanged => TranscodeOp::Copy(from),
            (Node::Scalar(a), Node::Scalar(b)) if a == b => TranscodeOp::Copy(from),
            (&Node::Scalar(from), &Node::Scalar(to)) => TranscodeOp::Integer { from, to },
            (&Node::Option(from), &Node::Option(to)) => {
                TranscodeOp::Option(self.compile_op(from, to))
            }
            (_, &Node::Option(to)) => TranscodeOp::Wrap(self.compile_op(from, to)),
            (&Node::Option(from), _) => TranscodeOp::Unwrap(self.compile_op(from, to)),
            (&Node::List(from, _), &Node::List(to, _)) => {
                TranscodeOp::List(self.compile_op(from, to))
            }
            (Node::Scalar(Scalar::Bytes), &Node::List(to, _)) => {
                TranscodeOp::List(self.compile_byte(target, to, true))
            }
            (&Node::List(from, _), Node::Scalar(Scalar::Bytes)) => {
                TranscodeOp::List(self.compile_byte(source, from, false))
            }
            (&Node::Map(from_key, from), &Node::Map(to_key, to)) => {
                TranscodeOp::Map(self.compile_op(from_key, to_key), self.compile_op(from, to))
            }
            (Node::Struct(from), Node::Struct(to)) => self.compile_fields(&from.list, &to.list),
            (Node::Enum(from), Node::Enum(to)) => {
                let variants = from.list.iter().map(|variant| {
                    let (position, target) =
                        to.find(variant.id).ok_or_else(|| variant.name.clone())?;
                    Ok((position as u32, self.compile_op(variant.node, target.node)))
                });
                TranscodeOp::Enum(variants.collect())
            }
            _ => TranscodeOp::Incompatible,
        };
        id
    }

    /// The operation from one byte of a byte string to the list item that it has become, or back.
    fn compile_byte(&mut self, shape: &Shape, item: NodeId, is_widening: bool) -> OpId {
        let op = match (&shape[item], &shape[shape.required(item)], is_widening) {
            (&Node::Scalar(to), _, true) => TranscodeOp::Integer { from: Scalar::U8, to },
            (&Node::Scalar(from), _, false) => TranscodeOp::Integer { from, to: Scalar::U8 },
            (&Node::Option(inner), Node::Scalar(_), true) => {
                TranscodeOp::Wrap(self.compile_byte(shape, inner, true))
            }
            (&Node::Option(inner), Node::Scalar(_), false) => {
                TranscodeOp::Unwrap(self.compile_byte(shape, inner, false))
            }
            _ => TranscodeOp::Incompatible,
        };
        self.ops.push(op);
        self.ops.len() - 1
    }

    fn compile_fields(&mut self, from: &[Member], to: &[Member]) -> TranscodeOp {
        let fields = to.iter().map(|field| {
            let name = field.name.clone();
            let Some(position) = from.iter().position(|source| source.id == field.id) else {
                return self
                    .get_default_value(field)
                    .map_or(FieldOp::Retired(name), FieldOp::Constant);
            };
            let op = self.compile_op(from[position].node, field.node);
            match self.ops[op] {
                TranscodeOp::Copy(_) => FieldOp::Copy(position),
                _ => FieldOp::Convert { position, op, name },
            }
        });
        TranscodeOp::Struct {
            fields: fields.collect(),
            source: from.iter().map(|field| field.node).collect(),
        }
    }

    /// The value of a field that the source lacks, because it came later or was retired.
    fn get_default_value(&self, field: &Member) -> Option<Vec<u8>> {
        let is_option =
            |version: usize, node| matches!(self.versions[version][node], Node::Option(_));
        let mut later = self.versions.iter().enumerate().skip(self.from + 1);
        let added = later.find_map(|(version, shape)| {
            shape.nodes.iter().find_map(|node| match node {
                Node::Struct(fields) => Some((version, fields.find(field.id)?.1)),
                _ => None,
            })
        });
        match added {
            Some((version, Member { node, default: Some(default), .. }))
                if !is_option(version, *node) || *default != [0] =>
            {
                // The default has the type that the field had when it was added.
                let transcoder = Transcoder::compile(self.versions, version, self.to, |compiler| {
                    compiler.compile_op(*node, field.node);
                });
                transcoder.convert(self.versions, default).ok()
            }
            _ => is_option(self.to, field.node).then(|| vec![0]),
        }
    }
}
