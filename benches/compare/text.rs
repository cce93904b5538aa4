//! Generated text that compresses as English does.
//!
//! In blocks of 4 KiB it compresses 2.44x with zlib and 1.47x with LZ4. The prose of The Rust
//! Programming Language, the Rustonomicon and the GPL gives 2.24x to 2.45x, and 1.46x to 1.57x.

use std::sync::LazyLock;

use fastrand::Rng;

const VOCABULARY_SIZE: u64 = 20_000;
/// The probability that a word is followed by its usual successor, which forms recurring phrases.
const SUCCESSOR_PROBABILITY: f64 = 0.55;
/// Letters repeat in rough proportion to their frequency in English.
const CONSONANTS: &[u8] = b"ttttnnnsssrrrhhhllddcmfpgwbyvk";
const VOWELS: &[u8] = b"eeeeaaaooiiu";

/// Far larger than any backend's unit of compression. Texts are slices of it, which keeps their
/// generation out of the write rates.
static CORPUS: LazyLock<String> = LazyLock::new(|| {
    let mut rng = Rng::with_seed(0);
    let create_entry = |rank| (create_word(rank), choose_zipf(&mut rng, VOCABULARY_SIZE));
    let vocabulary: Vec<_> = (0..VOCABULARY_SIZE).map(create_entry).collect();
    let (mut corpus, mut rank) = (String::new(), 0);
    while corpus.len() < 4 << 20 {
        let (word, successor) = &vocabulary[rank as usize];
        corpus.extend([word, " "]);
        let is_phrase = rng.f64() < SUCCESSOR_PROBABILITY;
        rank = if is_phrase { *successor } else { choose_zipf(&mut rng, VOCABULARY_SIZE) };
    }
    corpus
});

/// Returns a rank below `end`, with a probability about inverse to `rank + 1`: Zipf's law.
pub fn choose_zipf(rng: &mut Rng, end: u64) -> u64 {
    ((end as f64 + 1.0).powf(rng.f64()) as u64).clamp(1, end) - 1
}

/// Returns the word with this frequency `rank`. Frequent words are shorter.
pub fn create_word(rank: u64) -> String {
    let mut rng = Rng::with_seed(rank);
    let (length, first) = (2 + (rank + 1).ilog2() / 2 + rng.u32(..3), rng.u32(..2));
    let choose_letter = |index: u32| {
        let letters = if index.is_multiple_of(2) { CONSONANTS } else { VOWELS };
        char::from(letters[rng.usize(..letters.len())])
    };
    (first..first + length).map(choose_letter).collect()
}

pub fn get_text(seed: u64, byte_count: usize) -> &'static str {
    let offset = Rng::with_seed(!seed).usize(..CORPUS.len() - byte_count);
    &CORPUS[offset..][..byte_count]
}

pub fn create_text(seed: u64, byte_count: usize) -> String {
    get_text(seed, byte_count).into()
}
