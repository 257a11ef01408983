//! SHA-256 (FIPS 180-4), by which the Hub names large files.

/// The first 32 bits of the fraction of the `degree`-th root of each of the first `N` primes.
const fn root_fractions<const N: usize>(degree: u32) -> [u32; N] {
    let (mut fractions, mut count, mut number) = ([0; N], 0, 2u128);
    while count < N {
        let mut divisor = 2;
        while !number.is_multiple_of(divisor) {
            divisor += 1;
        }
        if divisor == number {
            let (mut root, mut bit) = (0u128, 1 << 36);
            while bit > 0 {
                if (root | bit).pow(degree) <= number << (32 * degree) {
                    root |= bit;
                }
                bit >>= 1;
            }
            fractions[count] = root as u32;
            count += 1;
        }
        number += 1;
    }
    fractions
}

const INITIAL_STATE: [u32; 8] = root_fractions(2);
const ROUND_CONSTANTS: [u32; 64] = root_fractions(3);

pub(super) struct Sha256 {
    state: [u32; 8],
    /// The bytes that do not fill a block yet.
    pending: Vec<u8>,
    length: u64,
}

impl Sha256 {
    pub(super) fn new() -> Self {
        Self { state: INITIAL_STATE, pending: Vec::new(), length: 0 }
    }

    pub(super) fn update(&mut self, bytes: &[u8]) {
        self.length += bytes.len() as u64;
        self.pending.extend_from_slice(bytes);
        let (blocks, rest) = self.pending.as_chunks();
        blocks.iter().for_each(|block| compress(&mut self.state, block));
        self.pending = rest.to_vec();
    }

    /// The hash, in lower-case hexadecimal.
    pub(super) fn finish(mut self) -> String {
        let bits = self.length.wrapping_mul(8);
        self.update(&[0x80]);
        self.update(&vec![0; (64 + 56 - self.pending.len()) % 64]);
        self.update(&bits.to_be_bytes());
        self.state.map(|word| format!("{word:08x}")).concat()
    }
}

fn compress(state: &mut [u32; 8], block: &[u8; 64]) {
    let sum = |words: &[u32]| words.iter().copied().fold(0, u32::wrapping_add);
    let mix = |x: u32, first, second| x.rotate_right(first) ^ x.rotate_right(second);
    let mut schedule = [0; 64];
    for (word, bytes) in schedule.iter_mut().zip(block.as_chunks().0) {
        *word = u32::from_be_bytes(*bytes);
    }
    for t in 16..64 {
        let (x, y) = (schedule[t - 15], schedule[t - 2]);
        let (x, y) = (mix(x, 7, 18) ^ (x >> 3), mix(y, 17, 19) ^ (y >> 10));
        schedule[t] = sum(&[schedule[t - 16], x, schedule[t - 7], y]);
    }
    let mut words = *state;
    for (constant, word) in ROUND_CONSTANTS.into_iter().zip(schedule) {
        let [a, b, c, d, e, f, g, h] = words;
        let (choice, majority) = ((e & f) ^ (!e & g), (a & b) ^ (a & c) ^ (b & c));
        let t = sum(&[h, mix(e, 6, 11) ^ e.rotate_right(25), choice, constant, word]);
        let first = sum(&[t, mix(a, 2, 13) ^ a.rotate_right(22), majority]);
        words = [first, a, b, c, sum(&[d, t]), e, f, g];
    }
    *state = std::array::from_fn(|index| state[index].wrapping_add(words[index]));
}

#[cfg(test)]
mod tests {
    use sha2::Digest;

    use super::*;

    #[test]
    fn every_length_and_every_cut_agrees_with_the_sha2_crate() {
        for length in 0..200 {
            let bytes: Vec<u8> = (0..length).collect();
            for cut in [1, 63, 64, 200] {
                let mut hash = Sha256::new();
                bytes.chunks(cut).for_each(|part| hash.update(part));
                assert_eq!(hash.finish(), format!("{:x}", sha2::Sha256::digest(&bytes)));
            }
        }
    }
}
