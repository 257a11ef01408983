//! Shows text appearing on the terminal, as a diffusion model reveals it.

use std::io::{self, IsTerminal, Write};

use emberloom::HfTokenizer;

const MOST_LINES: usize = 20;
const MASK: &str = "\x1b[2m░\x1b[22m";

/// A view on stderr that is redrawn in place, and cleared when it is dropped.
pub(crate) struct Reveal {
    /// The rows above the cursor that the view has taken.
    height: usize,
}

impl Reveal {
    /// `None` unless stderr is a terminal.
    pub(crate) fn new() -> Option<Self> {
        io::stderr().is_terminal().then(|| Self { height: 0 })
    }

    /// Draws the lines around the first mask, or around the last token if no mask is left.
    pub(crate) fn show(
        &mut self,
        prefix: &str,
        tokens: &[Option<u32>],
        suffix: &str,
        tokenizer: &HfTokenizer,
    ) {
        // Neighbours are decoded together, since a character may take several tokens.
        let decode = |run: &[Option<u32>]| {
            let ids: Vec<u32> = run.iter().flatten().copied().collect();
            printable(&tokenizer.decode(&ids).unwrap_or_else(|_| "\u{fffd}".into()))
        };
        let runs: Vec<String> = tokens.split(Option::is_none).map(decode).collect();
        let focus = prefix.matches('\n').count() + runs[0].matches('\n').count();
        let text = printable(prefix) + &runs.join(MASK) + &printable(suffix);
        let lines: Vec<&str> = text.lines().collect();
        let first = (focus + MOST_LINES / 2).min(lines.len()).saturating_sub(MOST_LINES);
        self.draw(&lines[first..lines.len().min(first + MOST_LINES)]);
    }

    fn draw(&mut self, lines: &[&str]) {
        // Only new rows may scroll, so a short terminal does not fill its history with frames.
        let mut frame = "\n".repeat(lines.len().saturating_sub(self.height));
        self.height = self.height.max(lines.len());
        frame += &"\x1b[A".repeat(self.height);
        // Wrapping is off only within a frame, so it is on again however the program ends.
        frame += "\r\x1b[J\x1b[?7l";
        for row in 0..self.height {
            frame.extend([lines.get(row).unwrap_or(&""), "\r\x1b[B\x1b[K"]);
        }
        drop(io::stderr().write_all((frame + "\x1b[?7h").as_bytes()));
    }
}

impl Drop for Reveal {
    fn drop(&mut self) {
        drop(io::stderr().write_all(("\x1b[A".repeat(self.height) + "\r\x1b[J").as_bytes()));
    }
}

/// The text, with nothing but its newlines that a terminal would obey.
fn printable(text: &str) -> String {
    let text = text.replace('\t', "    ").replace('\r', "");
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}
