/// One sequence after one step, as [`fill_watching`](crate::Unmasking::fill_watching) shows it.
#[derive(Debug)]
pub struct UnmaskingStep<'a> {
    pub(super) index: usize,
    pub(super) step: usize,
    pub(super) steps: usize,
    pub(super) tokens: &'a [Option<u32>],
}

impl<'a> UnmaskingStep<'a> {
    /// The sequence's place in the list of [`Blanks`](crate::Blanks).
    pub fn index(&self) -> usize {
        self.index
    }

    /// How many steps are done: from 1 to [`steps`](Self::steps).
    pub fn step(&self) -> usize {
        self.step
    }

    /// How many steps this sequence takes.
    pub fn steps(&self) -> usize {
        self.steps
    }

    /// The blanks so far. `None` is still masked.
    pub fn tokens(&self) -> &'a [Option<u32>] {
        self.tokens
    }
}
