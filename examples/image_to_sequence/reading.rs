//! What the trained model reads in images that it has not seen.

use std::io::{self, Write};

use emberloom::burn::tensor::Device;
use emberloom::padding::{Image, PadTo, PaddedImages, PaddedSequences};
use emberloom::{Dataset, Result};

use crate::model::{Reader, STRIDE};
use crate::scores::{BAR_LINE, END, FIRST_NOTE, MOST_INPUTS, PAD, PITCHES, START, Scores, WHITE};

/// From the bottom line of a treble stave up.
const PITCH_NAMES: [&str; PITCHES] = ["E4", "F4", "G4", "A4", "B4", "C5", "D5", "E5", "F5"];

/// Prints what each image holds, and what the model reads in it.
pub(crate) fn print(model: &Reader, scores: &Scores, device: &Device) -> Result<()> {
    for index in 0..scores.len() {
        let score = scores.get(index)?;
        let [drawn, read] = [score.tokens, read(model, &score.image, device)?].map(spell);
        writeln!(io::stdout(), "drawn: {drawn}\nread:  {read}\n")?;
    }
    Ok(())
}

/// Takes the likeliest token, again and again.
fn read(model: &Reader, image: &Image, device: &Device) -> Result<Vec<u32>> {
    let images = PaddedImages::new([image], WHITE, STRIDE.map(PadTo::Multiple))?;
    let mut tokens = vec![START];
    while tokens.len() <= MOST_INPUTS && !tokens.ends_with(&[END]) {
        let inputs = PaddedSequences::new([&tokens[..]], PAD, PadTo::Longest)?;
        let logits = model.forward(&images, &inputs, device)?.narrow(1, tokens.len() - 1, 1);
        tokens.push(logits.argmax(2).into_scalar());
    }
    Ok(tokens)
}

/// As in `E4/4 C5/2 |`: a quarter note, a half note and a bar line.
fn spell(tokens: Vec<u32>) -> String {
    let name = |&token: &u32| match token {
        BAR_LINE => "|".to_owned(),
        FIRST_NOTE.. => {
            let note = (token - FIRST_NOTE) as usize;
            format!("{}/{}", PITCH_NAMES[note % PITCHES], if note < PITCHES { 4 } else { 2 })
        }
        _ => "?".to_owned(),
    };
    let music = tokens.strip_suffix(&[END]).unwrap_or(&tokens);
    Vec::from_iter(music[1..].iter().map(name)).join(" ")
}
