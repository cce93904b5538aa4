//! Finds the text for which this client and an index would compute different keys.

use super::case::{fold_case, to_lowercase};
use super::char_class::CharClass;
use super::class_table::ClassTable;
use crate::error::{Error, Result, error};

/// How an index's analysis differs from this client's.
#[derive(Debug)]
pub(crate) enum AnalysisDifference {
    /// The index has the same rules, and the tables of another version of Unicode.
    Tables(ClassTable),
    /// The index has rules that this release does not know.
    Rules,
    /// A `lowercase` index from before analyses were stored, with the tables of any toolchain.
    UnversionedLowercase,
    /// A text index of that time, which has lower-case words without normalization.
    UnversionedText,
}

/// The guard of an index that another analysis has built. Keys are only computed for text on which
/// both analyses agree, so no entry is missed or left behind.
#[derive(Debug)]
pub(crate) struct AnalysisMismatch {
    pub difference: AnalysisDifference,
    /// Whether the index's analysis is the later one.
    pub is_index_newer: bool,
    pub record_type: String,
    pub index_name: String,
}

impl AnalysisMismatch {
    /// Rejects `text` if it has a character on which the analyses can disagree.
    pub fn check_text(&self, text: &str) -> Result<()> {
        // Words are split after folding, so the classes of the folded characters matter too.
        let folded = fold_case(text);
        let mut characters = text.chars().chain(folded.chars());
        match characters.find(|&character| !self.difference.agrees_on(character)) {
            Some(character) => {
                Err(self.create_error(character).with_index(&self.record_type, &self.index_name))
            }
            None => Ok(()),
        }
    }

    #[cold]
    fn create_error(&self, character: char) -> Error {
        let index = format_args!("{}::{}", self.record_type, self.index_name);
        let code_point = u32::from(character);
        let subject = format_args!("the character {character:?} (U+{code_point:04X})");
        if self.is_index_newer {
            error!(
                NewerFormat,
                "index {index} was built with a later text analysis, which treats {subject} \
                 differently; upgrade this client and its ICU4X crates"
            )
        } else {
            error!(
                IndexNotReady,
                "index {index} was built with an earlier text analysis, which may treat {subject} \
                 differently; opening the store with a record type starts its rebuild, and \
                 `Store::build_indexes` finishes it"
            )
        }
    }
}

impl AnalysisDifference {
    /// Unicode never changes the normalization or the folding of an assigned character, so a
    /// character with one class in two tables has the same keys under both.
    fn agrees_on(&self, character: char) -> bool {
        let class = CharClass::of(character);
        let mut buffer = [0; 4];
        let text = &*character.encode_utf8(&mut buffer);
        // The basic Latin, Greek and Cyrillic blocks gain no more case pairs.
        let is_settled = class != CharClass::Unassigned
            && matches!(character, '\0'..='\u{52F}' | '\u{1E00}'..='\u{1EFF}');
        match self {
            Self::Tables(table) => table.get_class(character) == class as u8,
            Self::Rules => false,
            Self::UnversionedLowercase => {
                is_settled || class != CharClass::Unassigned && to_lowercase(text) == text
            }
            Self::UnversionedText => {
                character.is_ascii()
                    || is_settled
                        && class == CharClass::CasedLetter
                        && character != 'İ'
                        && fold_case(text) == to_lowercase(text)
            }
        }
    }
}
