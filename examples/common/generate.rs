//! Which flags go with `--generate`.

use clap::Arg;

const SHARED: [&str; 6] = ["generate", "samples", "prompt", "seed", "device", "precision"];

/// For `mut_args`: has `--generate` refuse every flag but the shared ones and these fields'. So a new
/// flag counts as one for training.
pub(crate) fn refusing_all_but(own: &[&str]) -> impl Fn(Arg) -> Arg {
    move |flag| {
        let id = flag.get_id().as_str();
        if SHARED.contains(&id) || own.contains(&id) {
            flag
        } else {
            flag.conflicts_with("generate")
        }
    }
}
