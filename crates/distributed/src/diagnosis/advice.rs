//! Names the setting to change.

use emberloom_compute::{Hardware, Precision};

use super::{Bottleneck, RankTime, Window, greatest};
use crate::plan::percent;

/// A rank that takes so many times as long for its work as the others is itself slow.
const SLOW_RANK: f64 = 1.3;
/// With fewer tokens in a micro-batch, fixed costs outweigh the products.
const FEW_TOKENS_ON_CPU: f64 = 512.0;
const FEW_TOKENS_ON_GPU: f64 = 16_384.0;
const MOST_WORKERS: f64 = 64.0;

/// The settings that advice depends on.
pub(crate) struct Circumstances {
    pub(crate) hardware: Hardware,
    pub(crate) precision: Precision,
    pub(crate) workers: usize,
    pub(crate) is_padded: bool,
    /// Whether context parallelism is off, and could be turned on.
    pub(crate) could_share: bool,
    /// Micro-batches in a step.
    pub(crate) accumulation: f64,
    pub(crate) time_breakdown: bool,
    pub(crate) is_debug_build: bool,
}

impl Circumstances {
    pub(super) fn advice(&self, bottleneck: Bottleneck, window: &Window) -> String {
        match bottleneck {
            Bottleneck::Data => self.on_data(window),
            Bottleneck::Ranks => on_ranks(window, self.could_share),
            Bottleneck::Device => format!(
                "the run reaches only {:.1}% of the device's peak: {}",
                100.0 * window.share_while_working().unwrap_or_default(),
                self.on_device(window)
            ),
        }
    }

    fn on_data(&self, window: &Window) -> String {
        let waiting = window.data_wait / window.seconds;
        // Inline, a load takes only the wait. On threads, it also takes the time of the steps.
        let loading = if self.workers == 0 { waiting } else { self.workers as f64 };
        let workers = (loading / (1.0 - waiting)).ceil().clamp(1.0, MOST_WORKERS) as usize;
        let place = match window.ranks.len() {
            1 => String::new(),
            _ => format!(", most of all on rank {}", greatest(&window.ranks, |rank| rank.loading)),
        };
        let more = match workers > self.workers {
            true => format!("set the loader's workers and prefetch to {workers}, or "),
            false => String::new(),
        };
        format!(
            "the data is the bottleneck: steps wait for it {} of the time{place}; {more}make `Dataset::get` and the collator faster",
            percent(waiting)
        )
    }

    fn on_device(&self, window: &Window) -> String {
        let (is_gpu, ranks) = (self.hardware.is_gpu(), window.ranks.len() as f64);
        let batches = window.steps as f64 * ranks * self.accumulation;
        let tokens = window.ranks.iter().map(|rank| rank.work as f64).sum::<f64>() / batches;
        let few = if is_gpu { FEW_TOKENS_ON_GPU } else { FEW_TOKENS_ON_CPU };
        let busy = window.ranks.iter().map(|rank| rank.busy).sum::<f64>() / ranks;
        let [single, half] =
            [Precision::F32, Precision::Bf16].map(|it| self.hardware.peak_flops(it));
        if self.is_debug_build {
            "this is a debug build; build with --release".to_owned()
        } else if self.is_padded {
            "padded batches run the plain reference operations; use `PackingCollator`".to_owned()
        } else if is_gpu && self.time_breakdown {
            "time_breakdown waits for the GPU around each kernel; turn it off".to_owned()
        } else if !is_gpu && self.precision == Precision::Bf16 && half == single {
            "this CPU is faster in f32; set precision to auto".to_owned()
        } else if ranks > 1.0 && busy < window.seconds / 2.0 {
            "most of a step goes to exchanging gradients and to the update; raise the step size"
                .to_owned()
        } else if tokens < few {
            let setting = if self.accumulation > 1.0 { "micro-batch" } else { "step" };
            format!("a micro-batch has only {tokens:.0} tokens; raise the {setting} size")
        } else {
            "the model may be too narrow for it, or other programs use it; turn time_breakdown on to see where the time goes".to_owned()
        }
    }
}

fn on_ranks(window: &Window, could_share: bool) -> String {
    let (ranks, waiting) = (&window.ranks, percent(window.rank_wait / window.seconds));
    let slowest = greatest(ranks, |rank| rank.busy);
    let pace = |rank: &RankTime| rank.busy / rank.work as f64;
    let others = ranks.iter().enumerate().filter(|&(at, rank)| at != slowest && rank.work > 0);
    let mut others = Vec::from_iter(others.map(|(_, rank)| pace(rank)));
    others.sort_by(f64::total_cmp);
    let factor = others.get(others.len() / 2).map(|usual| pace(&ranks[slowest]) / usual);
    match factor.filter(|&factor| factor.is_finite() && factor >= SLOW_RANK) {
        Some(factor) => format!(
            "rank {slowest} is the bottleneck: the others wait for it {waiting} of the time, as it takes {factor:.1} times as long for the same work; see what else runs on its machine, or start without it"
        ),
        None => format!(
            "the slowest rank is the bottleneck: the others wait for it {waiting} of the time, as steps do not divide evenly; raise the step size{}",
            if could_share { ", or share long samples with the scheduler dynamic_cp" } else { "" }
        ),
    }
}
