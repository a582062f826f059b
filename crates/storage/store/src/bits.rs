//! A set of places as a bit for each, lowest first, as far as the last one that is set. Manifests store these.

pub(crate) fn is_set(bits: &[u8], at: usize) -> bool {
    bits.get(at / 8).is_some_and(|byte| byte >> (at % 8) & 1 == 1)
}

pub(crate) fn set(bits: &mut Vec<u8>, at: usize) {
    bits.resize(bits.len().max(at / 8 + 1), 0);
    bits[at / 8] |= 1 << (at % 8);
}
