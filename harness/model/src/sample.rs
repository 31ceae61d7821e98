//! Random plans, as walks down the tree that the exhaustive search covers.

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// One sampled plan in the making. Its choices depend on nothing but the seed and its number, so
/// that the sample is the same at any `--jobs` and across shards.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Walk {
    pub seed: u64,
    pub number: u64,
}

impl Walk {
    /// Which of `choices` to take at this step.
    pub fn choose(self, step: usize, choices: usize) -> Option<usize> {
        let draw = xxh3_64_with_seed(
            [self.number.to_le_bytes(), (step as u64).to_le_bytes()].as_flattened(),
            self.seed,
        );
        draw.checked_rem(choices as u64)
            .map(|choice| choice as usize)
    }
}
