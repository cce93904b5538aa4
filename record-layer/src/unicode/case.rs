//! The `lowercase` and `casefold` transforms.

use std::borrow::Cow;

use icu_casemap::CaseMapper;
use icu_normalizer::{ComposingNormalizer, DecomposingNormalizer};

/// What a column does to its strings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CaseTransform {
    Lowercase,
    /// Unlike `Lowercase`, this does not preserve prefixes: `e` is a prefix of a decomposed `é`.
    Casefold,
}

impl CaseTransform {
    pub fn apply(self, text: &str) -> Cow<'_, str> {
        match self {
            Self::Lowercase => to_lowercase(text),
            Self::Casefold => fold_case(text),
        }
    }
}

/// Lower case by single characters, with both sigmas alike, so that a prefix stays a prefix.
pub(super) fn to_lowercase(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return to_ascii_lowercase(text);
    }
    let mut lowercase = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            'ς' => lowercase.push('σ'),
            // The only character whose lower case has two.
            'İ' => lowercase.push_str("i\u{307}"),
            _ => lowercase.push(CaseMapper::new().simple_lowercase(character)),
        }
    }
    lowercase.into()
}

/// Full case folding, in NFKC. Unicode guarantees that the result never changes for a string of
/// assigned characters.
pub(crate) fn fold_case(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return to_ascii_lowercase(text);
    }
    // Nothing composes with a following ASCII character, so only the runs of other characters need
    // the tables, each with the character before it.
    let (mut folded, mut remaining) = (String::with_capacity(text.len()), text);
    while let Some(start) = remaining.bytes().position(|byte| !byte.is_ascii()) {
        let length = remaining[start..].bytes().take_while(|byte| !byte.is_ascii()).count();
        let (ascii, run) = remaining[..start + length].split_at(start.saturating_sub(1));
        // Decomposition comes first because it can yield upper case, as `㎒` yields `MHz`.
        let decomposed = DecomposingNormalizer::new_nfkd().normalize(run);
        let run = CaseMapper::new().fold_string(&decomposed);
        folded.extend([ascii, &ComposingNormalizer::new_nfkc().normalize(&run)]);
        remaining = &remaining[start + length..];
    }
    folded.push_str(remaining);
    folded.make_ascii_lowercase();
    folded.into()
}

fn to_ascii_lowercase(text: &str) -> Cow<'_, str> {
    if text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        text.to_ascii_lowercase().into()
    } else {
        text.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::unicode::char_class::CharClass;

    #[test]
    fn lowercase_agrees_with_the_standard_library() {
        for character in ('\0'..='\u{1FFFF}').filter(|&character| character != 'ς') {
            let expected = character.to_lowercase().to_string();
            // Only one of the two may have a character of the latest Unicode version.
            let is_known_to_both =
                character.is_alphabetic() && CharClass::of(character) != CharClass::Unassigned;
            if is_known_to_both {
                assert_eq!(to_lowercase(&character.to_string()), expected, "{character:?}");
            }
        }
        assert_eq!(to_lowercase("ΟΔΟΣ οδος"), "οδοσ οδοσ");
    }

    #[test]
    fn folding_is_idempotent_and_ignores_case_and_composition() {
        let decomposer = DecomposingNormalizer::new_nfd();
        let is_affected = |character: &char| {
            let text = character.to_string();
            character.is_uppercase() || fold_case(&text) != text || !decomposer.is_normalized(&text)
        };
        let cased_blocks = ['\0'..='\u{33FF}', '\u{A640}'..='\u{ABFF}', '\u{F900}'..='\u{FFFF}'];
        for character in cased_blocks.into_iter().flatten().filter(is_affected) {
            let text = character.to_string();
            let expected = fold_case(&text);
            for variant in [&expected, &decomposer.normalize(&text), &to_lowercase(&text)] {
                assert_eq!(fold_case(variant), expected, "{character:?} as {variant:?}");
            }
        }
    }

    #[test]
    fn folding_by_runs_equals_folding_the_whole_text() {
        let mut rng = fastrand::Rng::with_seed(1);
        let alphabet =
            Vec::from_iter("aE=< ßÅ㎒´ΐᾼ\u{301}\u{323}\u{338}\u{345}ｶﾞ\u{1112}\u{1161}".chars());
        for _ in 0..2_000 {
            let text: String =
                (0..rng.usize(..8)).map(|_| rng.choice(&alphabet).unwrap()).collect();
            let decomposed = DecomposingNormalizer::new_nfkd().normalize(&text);
            let folded = CaseMapper::new().fold_string(&decomposed);
            assert_eq!(fold_case(&text), ComposingNormalizer::new_nfkc().normalize(&folded));
        }
    }
}
