use emberloom_core::{Random, TokenSample};

use super::{Blanks, Unmasking, UnmaskingOrder, UnmaskingStep};

/// The most steps that a sequence takes, unless their number is set.
const DEFAULT_STEPS: usize = 512;

/// One [`Blanks`] on its way from masks to tokens.
pub(super) struct Sequence<'a> {
    settings: &'a Unmasking,
    blanks: &'a Blanks,
    index: usize,
    tokens: Vec<Option<u32>>,
    /// How many steps are done.
    step: usize,
    steps: usize,
    random: Random,
}

/// What a step does: it draws at some blanks, and the most confident of those end up revealed.
pub(super) struct Plan {
    pub(super) draws: Vec<Draw>,
    revealed: usize,
}

/// A token to draw. Its randomness is taken beforehand, so that threads cannot reorder the stream.
pub(super) struct Draw {
    /// Its place in the sample, prefix included.
    pub(super) position: usize,
    pub(super) uniform: f64,
    /// What is added to its confidence.
    pub(super) noise: f64,
}

/// The outcome of a [`Draw`].
pub(super) struct Guess {
    pub(super) position: usize,
    pub(super) id: u32,
    pub(super) confidence: f64,
}

impl<'a> Sequence<'a> {
    pub(super) fn new(
        settings: &'a Unmasking,
        blanks: &'a Blanks,
        index: usize,
        random: Random,
    ) -> Self {
        let steps = settings.steps.unwrap_or(blanks.count.min(DEFAULT_STEPS));
        Self { settings, blanks, index, tokens: vec![None; blanks.count], step: 0, steps, random }
    }

    pub(super) fn is_open(&self) -> bool {
        self.step < self.steps
    }

    /// What the model reads.
    pub(super) fn sample(&self) -> TokenSample {
        let mut tokens = self.blanks.prefix.clone();
        tokens.extend(self.tokens.iter().map(|token| token.unwrap_or(self.settings.mask_id)));
        tokens.extend(&self.blanks.suffix);
        TokenSample::new(tokens)
    }

    /// The next step. It has no draws if it cannot change anything.
    pub(super) fn plan(&mut self) -> Plan {
        let count = self.tokens.len();
        let mut blanks: Vec<_> = (0..count).filter(|&at| self.tokens[at].is_none()).collect();
        let mut noise_scale = 0.0;
        let revealed = match self.settings.order {
            UnmaskingOrder::Origin => {
                let chance = self.share_of(1);
                blanks.retain(|_| self.random.uniform() < chance);
                blanks.len()
            }
            UnmaskingOrder::MaskgitPlus | UnmaskingOrder::TopkMargin | UnmaskingOrder::Entropy => {
                noise_scale = self.settings.order_temperature;
                self.share_of(blanks.len()) as usize
            }
            UnmaskingOrder::P2 => {
                let later = (self.steps - self.step - 1) as u128;
                let masked = (count as u128 * later / self.steps as u128) as usize;
                // Revealed tokens need a score only if some can be masked again.
                if masked > 0 {
                    blanks = (0..count).collect();
                }
                blanks.len() - masked
            }
        };
        if revealed == 0 {
            blanks.clear();
        }
        let draw = |blank| Draw {
            position: self.blanks.prefix.len() + blank,
            uniform: self.random.uniform(),
            noise: if noise_scale > 0.0 { noise_scale * gumbel(&mut self.random) } else { 0.0 },
        };
        Plan { draws: blanks.into_iter().map(draw).collect(), revealed }
    }

    /// `masks * (1 - t[step + 1] / t[step])`, where `t` falls evenly from 1 to epsilon. The last
    /// step takes them all.
    fn share_of(&self, masks: usize) -> f64 {
        if self.step + 1 == self.steps {
            return masks as f64;
        }
        // With one division, a whole number is not rounded to just below itself.
        let fall = 1.0 - self.settings.epsilon;
        masks as f64 * fall / (self.steps as f64 - self.step as f64 * fall)
    }

    /// Ends the step, taking a guess for each of the plan's draws. Among equals, the leftmost wins.
    pub(super) fn advance(
        &mut self,
        plan: &Plan,
        guesses: &mut impl Iterator<Item = Guess>,
    ) -> UnmaskingStep<'_> {
        let mut guesses: Vec<_> = guesses.take(plan.draws.len()).collect();
        guesses.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
        for (rank, guess) in guesses.into_iter().enumerate() {
            let token = &mut self.tokens[guess.position - self.blanks.prefix.len()];
            *token = (rank < plan.revealed).then_some(token.unwrap_or(guess.id));
        }
        self.step += 1;
        UnmaskingStep {
            index: self.index,
            step: self.step,
            steps: self.steps,
            tokens: &self.tokens,
        }
    }

    pub(super) fn into_tokens(self) -> Vec<u32> {
        self.tokens.into_iter().flatten().collect()
    }
}

fn gumbel(random: &mut Random) -> f64 {
    -(-random.uniform().ln()).ln()
}
