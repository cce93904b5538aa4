//! The version of the text analysis with which an index was built.
//!
//! The keys of text, `casefold` and `lowercase` indexes depend on Unicode's tables, and clients with
//! different tables can share a store. So such an index stores the class of every character, about
//! 3 kB, from which any client finds the few characters that it would treat differently.

use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use super::definition::{IndexDefinition, IndexState};
use super::index_spec::IndexSpec;
use crate::codec::row::{deserialize, serialize};
use crate::error::{Result, report_corruption};
use crate::expression::key::ColumnSpec;
use crate::unicode::class_table::ClassTable;
use crate::unicode::mismatch::{AnalysisDifference, AnalysisMismatch};

/// Increment this when a change to the tokenizer or to a transform changes the keys of any text.
const RULES_VERSION: u32 = 1;

/// Analyses have a total order and indexes only move up in it, so two clients never undo each
/// other's rebuilds.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TextAnalysis {
    rules: u32,
    assigned_count: u32,
    /// An encoded [`ClassTable`].
    #[serde(with = "serde_bytes")]
    classes: Vec<u8>,
}

impl TextAnalysis {
    /// This client's analysis.
    pub fn get_current() -> &'static Arc<Self> {
        static CURRENT: LazyLock<Arc<TextAnalysis>> = LazyLock::new(|| {
            let table = ClassTable::compute();
            let (assigned_count, classes) = (table.count_assigned(), serialize(&table.pack()));
            Arc::new(TextAnalysis { rules: RULES_VERSION, assigned_count, classes })
        });
        &CURRENT
    }

    /// Lets the indexes of all open stores share one copy of the current analysis.
    pub fn into_shared(self) -> Arc<Self> {
        if self == **Self::get_current() { Self::get_current().clone() } else { Arc::new(self) }
    }
}

impl<F> IndexSpec<F> {
    /// Whether the index's keys depend on a text analysis.
    pub(crate) fn is_analyzed(&self) -> bool {
        self.columns.iter().any(|column| self.is_column_analyzed(column))
    }

    pub(crate) fn is_column_analyzed(&self, column: &ColumnSpec<F>) -> bool {
        self.kind.is_text() || column.is_transformed()
    }
}

impl IndexDefinition {
    pub fn has_current_analysis(&self) -> bool {
        !self.spec.is_analyzed() || self.analysis.as_ref() == Some(TextAnalysis::get_current())
    }

    pub fn has_outdated_analysis(&self) -> bool {
        self.spec.is_analyzed() && self.analysis.as_ref() < Some(TextAnalysis::get_current())
    }

    /// The guard that this client needs to use the index, if that has entries of another analysis.
    pub fn find_analysis_mismatch(&self, record_type: &str) -> Result<Option<AnalysisMismatch>> {
        let difference = match &self.analysis {
            _ if self.has_current_analysis() => return Ok(None),
            _ if matches!(self.state, IndexState::Failed(_)) => return Ok(None),
            None if self.spec.kind.is_text() => AnalysisDifference::UnversionedText,
            None => AnalysisDifference::UnversionedLowercase,
            Some(analysis) if analysis.rules != RULES_VERSION => AnalysisDifference::Rules,
            Some(analysis) => {
                let table = ClassTable::unpack(&deserialize::<Vec<u32>>(&analysis.classes)?);
                AnalysisDifference::Tables(table.ok_or_else(|| {
                    report_corruption("the character classes do not cover all code points")
                })?)
            }
        };
        let is_index_newer = !self.has_outdated_analysis();
        Ok(Some(AnalysisMismatch {
            difference,
            is_index_newer,
            record_type: record_type.into(),
            index_name: self.name.clone(),
        }))
    }
}
