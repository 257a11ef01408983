//! Ranks that share samples.

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use emberloom::burn::Tensor;
use emberloom::packing::DynamicCp;
use emberloom::prelude::*;
use emberloom::{
    Communicator, ErrorKind, Gpt2, PaddingCollator, Prediction, Recompute, TokenBatch, Weighting,
};
use tempfile::TempDir;

use crate::example::{Workspace, finish};
use crate::ranks::{assert_same_steps, in_stages};
use crate::support::*;
use crate::threads::on_ranks;

type TokenLoader = Loader<Samples, PackingCollator>;

#[derive(Clone, Copy)]
enum Groups {
    /// Of this size, or of all ranks if that does not divide them.
    Fixed(usize),
    Dynamic,
}

/// On several ranks, no rank can hold the longest sample.
fn loader(samples: Vec<TokenSample>, world: &World, groups: Groups) -> TokenLoader {
    let loader = Loader::new(measured(samples), PackingCollator::new(), Budget::Tokens(70));
    let loader = loader.micro_batch((world.size() > 1).then_some(Budget::Tokens(LONGEST / 2)));
    match groups {
        Groups::Fixed(size) if world.size().is_multiple_of(size) => loader.context_parallel(size),
        Groups::Fixed(_) => loader.context_parallel(world.size()),
        Groups::Dynamic => loader.scheduler(DynamicCp::new()),
    }
}

fn assert_sharing_changes_nothing<M: LanguageModel, O: Objective<M, Batch = TokenBatch>>(
    samples: &[TokenSample],
    recompute: Recompute,
    make: impl Fn() -> (M, O) + Sync,
) {
    let run = |groups, stages: &[(usize, u64)]| {
        in_stages(stages, |world, settings, run: &Path| {
            let ((model, objective), loader) = (make(), loader(samples.to_vec(), &world, groups));
            let learner = Learner::new(model, objective, loader, settings.recompute(recompute));
            learner.validation(measured(samples[..9].to_vec())).world(world).run(run).map(drop)
        })
    };
    let expected = run(Groups::Fixed(1), &[(1, 8)]);
    for groups in [Groups::Fixed(2), Groups::Dynamic] {
        for stages in [&[(4, 8)][..], &[(2, 3), (3, 6), (1, 8)]] {
            assert_same_steps(run(groups, stages).path(), expected.path(), 1e-4);
        }
    }
    assert_same_run(
        run(Groups::Dynamic, &[(3, 2), (3, 8)]).path(),
        run(Groups::Dynamic, &[(3, 8)]).path(),
    );
}

#[test]
fn causal_models_take_the_steps_of_one_rank() {
    let samples = samples(30, 0);
    assert_sharing_changes_nothing(&samples, Recompute::Never, || (tiny_gpt(), CausalLm::new()));
    assert_sharing_changes_nothing(&samples, Recompute::Always, || {
        (tiny_qwen(Prediction::NextToken), CausalLm::new())
    });
}

#[test]
fn diffusion_takes_the_steps_of_one_rank() {
    let cases = [
        (Prediction::Masked, Weighting::Elbo, Recompute::Always),
        (Prediction::MaskedShifted, Weighting::OpenDllm, Recompute::Never),
    ];
    for (prediction, weighting, recompute) in cases {
        let make = || (tiny_qwen(prediction), MaskedDiffusion::new(MASK).weighting(weighting));
        assert_sharing_changes_nothing(&samples(30, 0), recompute, make);
    }
}

#[test]
fn a_member_without_targets_or_tokens_still_takes_part() {
    let sample = |length: usize| {
        let trained = (1..=length).map(|count| count == length).collect();
        TokenSample::with_mask(
            (0..length).map(|at| (at * length % VOCABULARY) as u32).collect(),
            trained,
        )
        .unwrap()
    };
    let samples = [24, 1, 2, 23, 0, 24, 13, 1, 24, 22, 2].map(sample);
    assert_sharing_changes_nothing(&samples, Recompute::Never, || (tiny_gpt(), CausalLm::new()));
}

/// [`CausalLm`], until its function gives something else.
struct Faulty<F>(F, bool);

impl<F: Fn(&StepContext) -> Option<Result<LossSum>>> Objective<Gpt2> for Faulty<F> {
    type Batch = TokenBatch;

    fn loss(&self, model: &Gpt2, batch: &TokenBatch, step: &StepContext) -> Result<LossSum> {
        self.0(step).unwrap_or_else(|| CausalLm::new().loss(model, batch, step))
    }

    fn can_share_samples(&self) -> bool {
        self.1
    }
}

/// Each of 4 ranks' error, if rank 1 runs `fault` in place of its micro-batch with this `number`.
fn errors(
    number: usize,
    groups: Groups,
    fault: fn(&StepContext) -> Result<LossSum>,
) -> Vec<String> {
    let run = TempDir::new().unwrap();
    on_ranks(4, |world| {
        let (rank, count) = (world.rank(), AtomicUsize::new(0));
        let fault = |step: &StepContext| {
            (rank == 1 && count.fetch_add(1, Relaxed) == number).then(|| fault(step))
        };
        let loader = loader(samples(30, 0), &world, groups);
        let learner =
            Learner::new(tiny_gpt(), Faulty(fault, true), loader, steps(20).eval_every(1));
        learner.validation(measured(samples(9, 1))).world(world).run(&run).unwrap_err().to_string()
    })
}

#[test]
fn an_error_or_a_panic_in_any_micro_batch_reaches_all_ranks() {
    for (number, groups) in (0..10).flat_map(|it| [(it, Groups::Fixed(2)), (it, Groups::Dynamic)]) {
        let fault: fn(&StepContext) -> _ =
            if number % 3 == 0 { |_| panic!("bad luck") } else { |_| Err(Error::data("bad luck")) };
        let errors = errors(number, groups, fault);
        assert!(
            errors.iter().all(|it| it.contains("rank 1: ") && it.contains("bad luck")),
            "{errors:?}"
        );
    }
}

/// Another world's transport, but rank 1 fails in the exchange of tensors with this number.
struct Flaky(World, AtomicUsize, usize);

impl Communicator for Flaky {
    fn rank(&self) -> usize {
        self.0.rank()
    }

    fn world_size(&self) -> usize {
        self.0.size()
    }

    fn all_gather(&self, message: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        self.0.communicator().all_gather(message)
    }

    fn all_to_all(&self, group: Range<usize>, messages: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        self.0.communicator().all_to_all(group, messages)
    }

    fn sum(&self, values: Vec<f32>) -> Result<Vec<f32>> {
        self.0.communicator().sum(values)
    }

    fn all_to_all_tensors(
        &self,
        group: Range<usize>,
        tensors: Vec<Tensor<2>>,
    ) -> Result<Vec<Tensor<2>>> {
        if self.rank() != 1 || self.1.fetch_add(1, Relaxed) != self.2 {
            return self.0.communicator().all_to_all_tensors(group, tensors);
        }
        // As when the device fails before the tensors are read, or else after they have arrived.
        if self.2.is_multiple_of(3) {
            self.all_to_all(group.clone(), vec![Vec::new(); group.len()])?;
        } else {
            self.0.communicator().all_to_all_tensors(group, tensors)?;
        }
        Err(Error::new(ErrorKind::Device, "out of memory"))
    }
}

#[test]
fn a_device_that_fails_in_an_exchange_forward_or_backward_ends_all_ranks() {
    for number in 0..13 {
        let run = TempDir::new().unwrap();
        on_ranks(4, |world| {
            let learner = Learner::new(
                tiny_gpt(),
                CausalLm::new(),
                loader(samples(30, 0), &world, Groups::Fixed(2)),
                steps(9),
            );
            let world = World::new(Flaky(world, AtomicUsize::new(0), number));
            assert_error(learner.world(world).run(&run), &["rank 1: ", "out of memory"]);
        });
    }
}

#[test]
fn a_member_that_skips_its_pass_is_an_error_and_no_hang() {
    let errors = errors(0, Groups::Fixed(2), |step| {
        Ok(LossSum::new(Tensor::<1>::zeros([1], step.device()), 0.0))
    });
    assert!(
        errors.iter().all(|it| it.contains("rank 0 gathers") && it.contains("rank 1 has finished")),
        "{errors:?}"
    );
}

#[test]
fn what_cannot_be_shared_is_refused_before_any_step() {
    let run = TempDir::new().unwrap();
    on_ranks(2, |world| {
        for groups in [Groups::Fixed(2), Groups::Dynamic] {
            let loader = loader(samples(30, 0), &world, groups);
            let learner =
                Learner::new(tiny_gpt(), Faulty(|_: &StepContext| None, false), loader, steps(1));
            assert_error(learner.world(world.clone()).run(&run), &["can_share_samples"]);
        }
    });

    let loader =
        Loader::new(measured(vec![vec![1; 24].into()]), PackingCollator::new(), Budget::Tokens(70));
    let check = |size, tokens| {
        loader.clone().rank(0, 6).context_parallel(size).micro_batch(Budget::Tokens(tokens)).check()
    };
    check(3, 8).unwrap();
    assert_error(
        check(3, 7),
        &["item 0 does not fit", "24 tokens, which is too many even for 3 ranks"],
    );
    assert_error(check(1, 8), &["item 0 has 24 tokens", "use context parallelism"]);
    let in_samples = loader.clone().rank(0, 2).context_parallel(2).micro_batch(Budget::Samples(1));
    assert_error(in_samples.check(), &["needs it in tokens"]);
    let padded = Loader::new(measured(samples(9, 0)), PaddingCollator::new(0), Budget::Tokens(70))
        .rank(0, 2);
    assert_error(padded.clone().context_parallel(2).check(), &["padded", "PackingCollator"]);
    assert_error(padded.scheduler(DynamicCp::new()).check(), &["padded", "PackingCollator"]);
    for size in [0, 4] {
        assert_error(
            check(size, 70),
            &["context-parallel size", "must divide the number of ranks"],
        );
    }

    let workspace = Workspace::new();
    let output = finish(&mut workspace.command("--context-parallel 2 --layout padded"), 1);
    assert!(output.contains("context parallelism needs packed samples"), "{output}");
}
