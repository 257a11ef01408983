//! Advice on real runs, in which sleep stands for work. The margins are wide enough for a busy machine.

use std::thread::sleep;
use std::time::Duration;

use emberloom::prelude::*;
use emberloom::{Bottleneck, Control, Event, Gpt2, TokenBatch};
use tempfile::TempDir;

use crate::support::*;
use crate::threads::on_ranks;

/// Its `get` takes so many milliseconds.
struct Sleepy(u64);

impl Dataset for Sleepy {
    type Item = TokenSample;

    fn len(&self) -> usize {
        100
    }

    fn get(&self, _: usize) -> Result<TokenSample> {
        sleep(Duration::from_millis(self.0));
        Ok(TokenSample::new(vec![1; 10]))
    }

    fn length(&self, _: usize) -> Option<usize> {
        Some(10)
    }
}

/// Its loss takes so many milliseconds.
struct Laborious(u64);

impl Objective<Gpt2> for Laborious {
    type Batch = TokenBatch;

    fn loss(&self, model: &Gpt2, batch: &TokenBatch, step: &StepContext) -> Result<LossSum> {
        sleep(Duration::from_millis(self.0));
        CausalLm::new().loss(model, batch, step)
    }
}

fn advice(
    data: Sleepy,
    objective: Laborious,
    world: World,
    run: &TempDir,
) -> Vec<(Bottleneck, String)> {
    let mut said = Vec::new();
    let listen = |event: &Event<'_>| {
        if let Event::Advice { bottleneck, message, .. } = *event {
            said.push((bottleneck, message.to_owned()));
        }
        Ok(Control::Continue)
    };
    let loader = Loader::new(data, PackingCollator::new(), Budget::Samples(4));
    let learner = Learner::new(tiny_gpt(), objective, loader, steps(8));
    learner.world(world).callback(listen).run(run).unwrap();
    said
}

#[test]
fn a_dataset_that_sleeps_is_the_bottleneck_and_one_that_keeps_up_is_not() {
    let alone =
        |data, objective| advice(data, objective, World::single(), &TempDir::new().unwrap());
    let [(Bottleneck::Data, message)] = &alone(Sleepy(100), Laborious(0))[..] else { panic!() };
    assert!(
        message.contains("workers and prefetch") && message.contains("`Dataset::get`"),
        "{message}"
    );
    assert_eq!(alone(Sleepy(1), Laborious(200)), []);
}

#[test]
fn a_slow_rank_is_named_on_rank_0() {
    let run = TempDir::new().unwrap();
    let said =
        on_ranks(2, |world| advice(Sleepy(0), Laborious(500 * world.rank() as u64), world, &run));
    let [(Bottleneck::Ranks, message)] = &said[0][..] else { panic!("{said:?}") };
    assert!(message.starts_with("rank 1 is the bottleneck") && said[1].is_empty(), "{said:?}");
}
