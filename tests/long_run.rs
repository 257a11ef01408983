//! Memory, files and threads stay flat over a long run. It is alone in its binary, since it counts
//! those of the whole process.
#![cfg(target_os = "linux")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{array, fs};

use emberloom::adapter::Measured;
use emberloom::burn::tensor::Device;
use emberloom::prelude::*;
use emberloom::{Control, Event, Seed};

const STEPS: u64 = 10_000;
const SAVE_EVERY: u64 = 50;
const WINDOW: u64 = 1000;

/// A name, how to read it, and by how much it may grow from the second window to the last.
type Gauge = (&'static str, fn() -> usize, usize);

/// They show a leak of 8 bytes in each step, or of one map, file or thread in each tenth save.
const GAUGES: [Gauge; 5] = [
    ("live heap bytes", || LIVE.load(Relaxed), 48 << 10),
    ("resident KiB", resident_kib, 4 << 10),
    ("memory maps", || fs::read_to_string("/proc/self/maps").unwrap().lines().count(), 12),
    ("open files", || fs::read_dir("/proc/self/fd").unwrap().count(), 0),
    ("threads", || fs::read_dir("/proc/self/task").unwrap().count(), 0),
];

fn resident_kib() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

#[test]
fn nothing_grows_over_ten_thousand_steps_with_saves() -> Result<()> {
    // Each thread takes its buffers when it first gets work, which among many might be late.
    rayon::ThreadPoolBuilder::new().num_threads(2).build_global().unwrap();
    let mut random = Seed::new(0).random();
    let mut samples = |count| {
        let mut ids = || (0..2 + random.below(23)).map(|_| random.below(11) as u32).collect();
        let samples = InMemory::from_iter((0..count).map(|_| TokenSample::new(ids())));
        Measured::new(samples, TokenSample::len)
    };
    let model = Gpt2Config::new(11, 24).layers(1).width(8).heads(2).init(0, &Device::flex())?;
    let loader = Loader::new(samples(500)?, PackingCollator::new(), Budget::Samples(3)).workers(2);
    let settings = RunSettings::new(RunLength::Steps(STEPS)).keep_best(true);
    let settings = settings.save_every(SAVE_EVERY).eval_every(SAVE_EVERY);

    // A leak raises a window's lowest reading. Saves in flight and prefetched steps do not.
    let (mut lowest, mut saves) = ([[usize::MAX; GAUGES.len()]; (STEPS / WINDOW) as usize], 0);
    let watch = |event: &Event<'_>| {
        match event {
            Event::Saved { .. } => saves += 1,
            // The very last steps are left out, since the loader's threads may have ended by then.
            Event::Stepped { report, .. } if report.step % 10 == 5 && report.step < STEPS - 50 => {
                let window = &mut lowest[(report.step / WINDOW) as usize];
                *window = array::from_fn(|gauge| window[gauge].min(GAUGES[gauge].1()));
            }
            _ => {}
        }
        Ok(Control::Continue)
    };
    let run = tempfile::tempdir()?;
    let learner = Learner::new(model, CausalLm::new(), loader, settings).validation(samples(8)?);
    let outcome = learner.callback(TensorBoard::new(run.path())).callback(watch).run(&run)?;
    assert_eq!((outcome.step, outcome.skipped, saves), (STEPS, 0, STEPS / SAVE_EVERY));

    for (gauge, (name, _, allowed)) in GAUGES.into_iter().enumerate() {
        let readings @ [_, early, .., last] = lowest.map(|window| window[gauge]);
        println!("{name}: {readings:?}");
        assert!(last <= early + allowed, "{name} grew from {early} to {last}");
    }
    Ok(())
}

static LIVE: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

#[expect(unsafe_code)]
// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller keeps the same contract, and `block` is the system's.
        unsafe { System.dealloc(block, layout) }
    }
}
