//! The dataset: random music, drawn in black on white.

use emberloom::padding::Image;
use emberloom::{Dataset, Fingerprint, Result, Seed};

pub(crate) const PAD: u32 = 0;
pub(crate) const START: u32 = 1;
pub(crate) const END: u32 = 2;
pub(crate) const BAR_LINE: u32 = 3;
pub(crate) const FIRST_NOTE: u32 = 4;
/// The five lines and the four spaces. Each has a quarter note and a half note.
pub(crate) const PITCHES: usize = 9;
pub(crate) const VOCABULARY: usize = FIRST_NOTE as usize + 2 * PITCHES;

pub(crate) const MOST_STAVES: usize = 4;
pub(crate) const MOST_NOTES: usize = 6;
/// The tokens of a full page, less the end.
pub(crate) const MOST_INPUTS: usize = MOST_STAVES * (MOST_NOTES + 1) + 1;
pub(crate) const STAVE_HEIGHT: usize = 32;
pub(crate) const NOTE_WIDTH: usize = 16;
pub(crate) const WHITE: f32 = 1.0;

/// An image, and what it says between a start and an end token.
pub(crate) struct Score {
    pub(crate) image: Image,
    pub(crate) tokens: Vec<u32>,
}

/// Single staves of any width at the even indices, and full pages at the odd ones.
pub(crate) struct Scores {
    len: usize,
    seed: Seed,
}

impl Scores {
    pub(crate) fn new(len: usize, seed: Seed) -> Self {
        Self { len, seed }
    }
}

impl Dataset for Scores {
    type Item = Score;

    fn len(&self) -> usize {
        self.len
    }

    fn get(&self, index: usize) -> Result<Score> {
        let mut random = self.seed.at(index as u64).random();
        let (staves, notes) = match index % 2 {
            0 => (1, 2 + random.below(MOST_NOTES - 1)),
            _ => (MOST_STAVES, MOST_NOTES),
        };
        let (height, width) = (staves * STAVE_HEIGHT, notes * NOTE_WIDTH + 2);
        let mut pixels = vec![WHITE; height * width];
        let mut tokens = vec![START];
        for pixels in pixels.chunks_exact_mut(STAVE_HEIGHT * width) {
            let mut stave = Stave { pixels, width };
            stave.draw_lines();
            for place in 0..notes {
                let note = random.below(2 * PITCHES);
                stave.draw_note(place, note % PITCHES, note >= PITCHES);
                tokens.push(FIRST_NOTE + note as u32);
            }
            tokens.push(BAR_LINE);
        }
        tokens.push(END);
        Ok(Score { image: Image::new(pixels, [1, height, width])?, tokens })
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        Some(Fingerprint::builder().bytes(self.seed.to_string()).number(self.len as u64).finish())
    }
}

/// The rows of an image that one stave takes.
struct Stave<'a> {
    pixels: &'a mut [f32],
    width: usize,
}

impl Stave<'_> {
    const TOP_LINE: usize = 12;
    const BOTTOM_LINE: usize = 28;

    fn draw_lines(&mut self) {
        for y in (Self::TOP_LINE..=Self::BOTTOM_LINE).step_by(4) {
            self.fill([y, 0], [1, self.width], 0.0);
        }
        self.fill([Self::TOP_LINE, self.width - 2], [Self::BOTTOM_LINE - Self::TOP_LINE, 2], 0.0);
    }

    fn draw_note(&mut self, place: usize, pitch: usize, hollow: bool) {
        let (y, x) = (Self::BOTTOM_LINE - 2 * pitch, place * NOTE_WIDTH + 4);
        self.fill([y - 2, x], [5, 7], 0.0);
        self.fill([y - 11, x + 6], [9, 1], 0.0);
        if hollow {
            self.fill([y - 1, x + 1], [3, 5], WHITE);
        }
    }

    fn fill(&mut self, [top, left]: [usize; 2], [height, width]: [usize; 2], shade: f32) {
        for y in top..top + height {
            self.pixels[y * self.width + left..][..width].fill(shade);
        }
    }
}
