//! Text indexes: a value index with an entry for each distinct term of the tokenizer.

use kv_core::Pairs;

use super::maintainer::IndexMaintainer;
use crate::error::Result;
use crate::expression::tokenizer::NormalizedText;
use crate::keyspace;
use crate::metadata::index::{Index, IndexedRecord};
use crate::types::scalar::Scalar;
use crate::types::value::Value;

pub(super) struct TextMaintainer;

impl IndexMaintainer for TextMaintainer {
    fn has_entry_per_value(&self) -> bool {
        false
    }

    fn get_fan_out_column(&self, _: &Index) -> Option<usize> {
        Some(0)
    }

    fn check_definition(&self, index: &Index) -> Result<(), &'static str> {
        match &index.columns[..] {
            [only] if only.codec.scalar() == Some(Scalar::String) && !only.codec.desc => Ok(()),
            _ => Err("a text index has one column, which is a string"),
        }
    }

    fn append_entries(
        &self,
        index: &Index,
        record: &IndexedRecord<'_>,
        out: &mut Pairs,
    ) -> Result<()> {
        let mut element = Vec::new();
        let column = &index.columns[0];
        column.for_each_value(record.fields.shape, record.fields.spans[column.field], |value| {
            if let Some(Value::Text(text)) = value {
                for word in NormalizedText::new(&text).split_words() {
                    word.visit_index_terms(|term| {
                        element.clear();
                        keyspace::pack(&term, &mut element);
                        out.push_joined(&[&index.prefix, &element, record.primary_key], &[]);
                    });
                }
            }
            Ok(())
        })
    }
}
