//! A part that is chosen at run time does behind a pointer what it does by itself.

use emberloom_core::{Dataset, Layout, PackingScheduler, Sampler};
use emberloom_data::{DpBalanced, FullValidationSampler, InMemory, Subset};

#[test]
fn an_adapter_may_borrow_its_dataset() {
    let numbers: InMemory<u32> = (0..5).collect();
    let [head, tail] = [0..2, 2..5].map(|range| Subset::range(&numbers, range).unwrap());
    assert_eq!((head.len(), tail.get(0).unwrap()), (2, 2));
}

#[test]
fn a_boxed_sampler_keeps_its_end() {
    let boxed: Box<dyn Sampler> = Box::new(FullValidationSampler);
    assert_eq!(Sampler::positions(&boxed, 3), Some(3));
    assert_eq!(Sampler::index(&boxed, 2, 3), Some(2));
}

#[test]
fn a_boxed_scheduler_makes_the_same_plan() {
    let (lengths, layout) = ([3, 4, 5], Layout::new(2, 8).unwrap());
    let boxed: Box<dyn PackingScheduler> = Box::new(DpBalanced::new());
    let plan = PackingScheduler::schedule(&boxed, &lengths, &layout).unwrap();
    assert_eq!(plan, DpBalanced::new().schedule(&lengths, &layout).unwrap());
}
