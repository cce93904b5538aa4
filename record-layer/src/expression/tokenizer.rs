//! Text analysis: normalization, word splitting, and the terms that a text index stores.
//!
//! A word of a script with spaces is one term. Without spaces, only a dictionary could find the
//! words, so a run of such characters counts as one word, and is searched as a substring: its terms
//! are its characters and its adjacent pairs. `東京都` is stored as 東, 東京, 京, 京都 and 都.
//!
//! The splitting rules are those of Unicode's annex 29. They are implemented here because stored
//! terms depend on them, and a library may revise them in any release. A change to the terms of any
//! text needs a new `RULES_VERSION` in `catalog/analysis.rs`.

use std::borrow::Cow;

use xxhash_rust::xxh3::xxh3_128;

use crate::limits;
use crate::unicode::case::fold_case;
use crate::unicode::char_class::CharClass;

/// Text without the differences that a search ignores: case, Unicode composition, compatibility
/// forms, invisible characters and the style of apostrophes.
pub(crate) struct NormalizedText<'a>(Cow<'a, str>);

/// A word of a [`NormalizedText`].
#[derive(Clone, Copy)]
pub(crate) struct Word<'a> {
    pub text: &'a str,
    /// Whether it is a run of characters of scripts without spaces.
    pub is_unspaced: bool,
    /// The byte offset in the normalized text.
    pub offset: usize,
}

impl<'a> NormalizedText<'a> {
    pub fn new(text: &'a str) -> Self {
        if text.is_ascii() {
            return Self(fold_case(text));
        }
        let mut prepared = String::with_capacity(text.len());
        for character in text.chars() {
            match character {
                '’' | '‘' | '‛' | 'ʼ' | 'ʻ' | '´' | '\u{1FFD}' | '′' | '׳' => {
                    prepared.push('\'')
                }
                '״' => prepared.push('"'),
                // These fold to letters or digits, which must not join the adjacent word.
                '™' | '℠' | '№' | '¼'..='¾' | '⅐'..='⅞' => {
                    prepared.extend([' ', character, ' '])
                }
                _ if CharClass::of(character) == CharClass::Ignorable => {}
                _ => prepared.push(character),
            }
        }
        // `İ` folds to `i` with a second dot, and `½` to digits around a fraction slash.
        Self(fold_case(&prepared).replace("i\u{307}", "i").replace('⁄', "/").into())
    }

    pub fn into_owned(self) -> NormalizedText<'static> {
        NormalizedText(self.0.into_owned().into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn split_words(&self) -> Words<'_> {
        Words { text: &self.0, offset: 0 }
    }
}

impl<'a> Word<'a> {
    /// Calls `visit` with each term that the index stores for this word.
    #[inline]
    pub fn visit_index_terms(&self, mut visit: impl FnMut(&str)) {
        if self.is_unspaced {
            self.list_ngrams(1).chain(self.list_ngrams(2)).for_each(visit);
        } else {
            visit(&shorten_term(self.text));
        }
    }

    /// Whether a text can have all the query terms, at separate positions, without this word.
    pub fn needs_adjacency_check(&self) -> bool {
        self.is_unspaced && self.text.chars().nth(2).is_some()
    }

    /// The terms that the index has for every text that contains this word, in order.
    pub fn list_query_terms(&self) -> Vec<Cow<'a, str>> {
        if self.needs_adjacency_check() {
            self.list_ngrams(2).map(Cow::Borrowed).collect()
        } else {
            vec![shorten_term(self.text)]
        }
    }

    /// The substrings of `length` characters.
    fn list_ngrams(&self, length: usize) -> impl Iterator<Item = &'a str> + use<'a> {
        let text = self.text;
        let offsets = text.char_indices().map(|(offset, _)| offset).chain([text.len()]);
        offsets.clone().zip(offsets.skip(length)).map(|(start, end)| &text[start..end])
    }
}

/// Replaces the end of a long word with a hash, so that no text exceeds the limit of a key.
#[inline]
fn shorten_term(word: &str) -> Cow<'_, str> {
    if word.len() <= limits::PREFIX_BYTES {
        return word.into();
    }
    let start = &word[..word.ceil_char_boundary(limits::PREFIX_BYTES)];
    format!("{start} {:x}", xxh3_128(word.as_bytes())).into()
}

pub(crate) struct Words<'a> {
    text: &'a str,
    offset: usize,
}

impl Words<'_> {
    /// The class of the character at `offset` and the offset after it, or `None` at the end.
    #[inline]
    fn classify_at(&self, offset: usize) -> Option<(CharClass, usize)> {
        let byte = *self.text.as_bytes().get(offset)?;
        let character =
            if byte.is_ascii() { char::from(byte) } else { self.text[offset..].chars().next()? };
        let class = match CharClass::of(character) {
            CharClass::CasedLetter | CharClass::Unassigned => CharClass::Letter,
            class => class,
        };
        Some((class, offset + character.len_utf8()))
    }

    fn skip_unspaced_run(&mut self) {
        while let Some((CharClass::Unspaced | CharClass::Mark, end)) = self.classify_at(self.offset)
        {
            self.offset = end;
        }
    }

    /// Advances to the end of a word whose first character had the class `previous`. Returns
    /// whether the word has a letter or a digit.
    #[inline]
    fn skip_spaced_word(&mut self, mut previous: CharClass) -> bool {
        use CharClass::{Connector, Digit, Letter, Mark, MidDigit, MidLetter, MidLetterOrDigit};
        let mut is_alphanumeric = previous != Connector;
        while let Some((class, end)) = self.classify_at(self.offset) {
            match (previous, class) {
                (_, Letter | Digit) => (previous, is_alphanumeric) = (class, true),
                (_, Connector) => previous = class,
                (_, Mark) => {}
                (Letter, MidLetter | MidLetterOrDigit) | (Digit, MidDigit | MidLetterOrDigit)
                    if self.classify_at(end).is_some_and(|(next, _)| next == previous) => {}
                _ => break,
            }
            self.offset = end;
        }
        is_alphanumeric
    }
}

impl<'a> Iterator for Words<'a> {
    type Item = Word<'a>;

    #[inline]
    fn next(&mut self) -> Option<Word<'a>> {
        loop {
            let (class, end) = self.classify_at(self.offset)?;
            let offset = std::mem::replace(&mut self.offset, end);
            match class {
                CharClass::Unspaced => self.skip_unspaced_run(),
                CharClass::Letter | CharClass::Digit | CharClass::Connector => {
                    if !self.skip_spaced_word(class) {
                        continue;
                    }
                }
                _ => continue,
            }
            let (text, is_unspaced) =
                (&self.text[offset..self.offset], class == CharClass::Unspaced);
            return Some(Word { text, is_unspaced, offset });
        }
    }
}

#[cfg(test)]
mod tests {
    use unicode_segmentation::UnicodeSegmentation;

    use super::*;

    fn list_words(text: &str) -> Vec<String> {
        NormalizedText::new(text).split_words().map(|word| word.text.into()).collect()
    }

    #[test]
    fn spaced_scripts_are_split_as_another_implementation_splits_them() {
        let mut rng = fastrand::Rng::with_seed(1);
        let ascii = Vec::from_iter('\0'..='\x7F');
        let dense = Vec::from_iter("aZ09_.,;:' -".chars());
        let mixed = Vec::from_iter("aéжΩ한ب٣7‿·.,' —€🙂".chars());
        for alphabet in [ascii, dense, mixed].iter().cycle().take(15_000) {
            let text: String =
                (0..rng.usize(..12)).map(|_| rng.choice(alphabet).unwrap()).collect();
            let expected = Vec::from_iter(text.unicode_words().map(str::to_lowercase));
            assert_eq!(list_words(&text), expected, "{text:?}");
        }
    }

    /// Stored indexes hold these terms: if they change, so must `RULES_VERSION`.
    #[test]
    fn words_are_stable() {
        for (text, expected) in [
            ("Cafe\u{301} Gießen ΟΔΟΣ İzmir", "café giessen οδοσ izmir"),
            ("Don’t ‘quote’ Hawaiʻi it´s", "don't quote hawai'i it's"),
            ("ＲＵＳＴ１．５ ﬁn H₂O Acme™ 1½", "rust1.5 fin h2o acme tm 1 1 2"),
            ("co\u{AD}operate well‑known a\u{A0}b", "cooperate well known a b"),
            ("iPhone15を買う。人々、ｶﾞｲﾄﾞ", "iphone15 を買う 人々 ガイド"),
            ("葛\u{E0100}飾 ภาษา\u{200B}ไทย हिन्दी", "葛飾 ภาษาไทย हिन्दी"),
            ("ab\u{50000}cd a🙂b ___ \u{301}", "ab\u{50000}cd a b"),
        ] {
            assert_eq!(list_words(text).join(" "), expected);
        }
    }
}
