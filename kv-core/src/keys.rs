//! Arithmetic on keys.

/// The first eight bytes, padded with zeros. Keys whose prefixes differ sort as their prefixes do.
#[inline(always)]
pub fn load_prefix_u64(key: &[u8]) -> u64 {
    if let Some(bytes) = key.first_chunk() {
        return u64::from_be_bytes(*bytes);
    }
    // Overlapping loads cover any shorter length without a loop.
    let last_shift = 64 - 8 * key.len();
    match (key.first_chunk().zip(key.last_chunk()), key) {
        (Some((first, last)), _) => {
            u64::from(u32::from_be_bytes(*first)) << 32
                | u64::from(u32::from_be_bytes(*last)) << last_shift
        }
        (None, [first, .., last] | [first @ last]) => {
            let middle = key.len() / 2;
            u64::from(*first) << 56
                | u64::from(key[middle]) << (56 - 8 * middle)
                | u64::from(*last) << last_shift
        }
        (None, []) => 0,
    }
}

/// The order of two keys. For short ones it is quicker than a call to `memcmp`.
#[inline(always)]
pub fn compare_keys(a: &[u8], b: &[u8]) -> std::cmp::Ordering {
    load_prefix_u64(a).cmp(&load_prefix_u64(b)).then_with(|| a.cmp(b))
}

/// Like [`load_prefix_u64`], for sixteen bytes.
#[inline]
pub fn load_prefix_u128(key: &[u8]) -> u128 {
    u128::from(load_prefix_u64(key)) << 64
        | u128::from(load_prefix_u64(key.get(8..).unwrap_or_default()))
}

/// How many bytes `a` and `b` share at their start.
#[inline]
pub fn common_prefix_len(a: &[u8], b: &[u8]) -> usize {
    let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    let shared_len = 8 * words.take_while(|(a, b)| a == b).count();
    shared_len + a[shared_len..].iter().zip(&b[shared_len..]).take_while(|(a, b)| a == b).count()
}

/// The lowest key above `key`.
pub fn successor(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}
