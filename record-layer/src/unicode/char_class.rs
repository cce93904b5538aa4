//! The role of a character in text analysis.

use icu_properties::props::{
    DefaultIgnorableCodePoint, ExtendedPictographic, GeneralCategory, GeneralCategoryGroup,
    WordBreak,
};
use icu_properties::{CodePointMapData, CodePointSetData};

/// All that the tokenizer knows about a character. Catalogs store the discriminants, in four bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CharClass {
    /// Spaces, symbols and most punctuation.
    Separator = 0,
    /// Not in this version of Unicode. Most new characters are letters, so it is split like one.
    Unassigned = 1,
    /// A letter that has case. Unicode once gave case to existing letters (Cherokee), so comparing
    /// tables must distinguish it from `Letter`.
    CasedLetter = 2,
    Letter = 3,
    Digit = 4,
    /// `_`, which joins anything in a word.
    Connector = 5,
    /// `:`, which joins two letters.
    MidLetter = 6,
    /// `,` and `;`, which join two digits.
    MidDigit = 7,
    /// `.` and `'`, which join two letters or two digits.
    MidLetterOrDigit = 8,
    /// Part of the preceding character, such as a combining accent.
    Mark = 9,
    /// Invisible, such as a soft hyphen or a variation selector.
    Ignorable = 10,
    /// A letter of a script that has no spaces between words: Han, kana, Thai, Khmer and others.
    Unspaced = 11,
}

/// The iteration marks `々` and `〻`, which Unicode's word break property puts among spaced letters.
const HAN_ITERATION_MARKS: [u32; 2] = [0x3005, 0x303B];

const ASCII_CLASSES: [CharClass; 128] = {
    let (mut classes, mut byte) = ([CharClass::Separator; 128], 0);
    while byte < 128 {
        classes[byte as usize] = match byte {
            b'a'..=b'z' | b'A'..=b'Z' => CharClass::CasedLetter,
            b'0'..=b'9' => CharClass::Digit,
            b'_' => CharClass::Connector,
            b':' => CharClass::MidLetter,
            b',' | b';' => CharClass::MidDigit,
            b'.' | b'\'' => CharClass::MidLetterOrDigit,
            _ => CharClass::Separator,
        };
        byte += 1;
    }
    classes
};

impl CharClass {
    #[inline]
    pub fn of(character: impl Into<u32>) -> Self {
        let code_point = character.into();
        ASCII_CLASSES.get(code_point as usize).copied().unwrap_or_else(|| Self::look_up(code_point))
    }

    fn look_up(code_point: u32) -> Self {
        if CodePointSetData::new::<DefaultIgnorableCodePoint>().contains32(code_point) {
            return Self::Ignorable;
        }
        let category = CodePointMapData::<GeneralCategory>::new().get32(code_point);
        if category == GeneralCategory::Unassigned {
            // Code points are reserved for emoji in advance, so a new emoji changes no class.
            let is_emoji = CodePointSetData::new::<ExtendedPictographic>().contains32(code_point);
            return if is_emoji { Self::Separator } else { Self::Unassigned };
        }
        let is_in = |group: GeneralCategoryGroup| group.contains(category);
        match CodePointMapData::<WordBreak>::new().get32(code_point) {
            _ if HAN_ITERATION_MARKS.contains(&code_point) => Self::Unspaced,
            WordBreak::ALetter if is_in(GeneralCategoryGroup::CasedLetter) => Self::CasedLetter,
            WordBreak::ALetter | WordBreak::HebrewLetter => Self::Letter,
            WordBreak::Numeric => Self::Digit,
            WordBreak::ExtendNumLet => Self::Connector,
            WordBreak::MidLetter => Self::MidLetter,
            WordBreak::MidNum => Self::MidDigit,
            WordBreak::MidNumLet => Self::MidLetterOrDigit,
            WordBreak::Extend | WordBreak::Format => Self::Mark,
            _ if is_in(GeneralCategoryGroup::Letter) || is_in(GeneralCategoryGroup::Number) => {
                Self::Unspaced
            }
            _ => Self::Separator,
        }
    }

    /// The code points at which the class can differ from that of the previous one, ascending.
    pub(super) fn list_boundaries() -> Vec<u32> {
        let categories = CodePointMapData::<GeneralCategory>::new().iter_ranges();
        let word_breaks = CodePointMapData::<WordBreak>::new().iter_ranges();
        let ranges = (CodePointSetData::new::<DefaultIgnorableCodePoint>().iter_ranges())
            .chain(CodePointSetData::new::<ExtendedPictographic>().iter_ranges())
            .chain(HAN_ITERATION_MARKS.map(|mark| mark..=mark));
        let mut boundaries: Vec<u32> = (categories.map(|category| *category.range.start()))
            .chain(word_breaks.map(|word_break| *word_break.range.start()))
            .chain(ranges.flat_map(|range| [*range.start(), range.end() + 1]))
            .collect();
        boundaries.sort();
        boundaries.dedup();
        boundaries
    }
}
