//! For a wide `X` with the Gram matrix `R = X X^T`, a Newton-Schulz step is `Z X`, where
//! `Z = a I + b R + c R^2`. The next Gram matrix is `Z R Z`, so a run of steps can work on these
//! small squares alone, and multiply `X` once by the product of its `Z`s.

use std::cmp::Reverse;

use burn::Tensor;
use rayon::prelude::*;

use super::{COEFFICIENTS, EPSILON, MuonStep, MuonUpdate, STEPS, adamw_scale};
use crate::kernels::cpu::{
    Cpu, ELEMENTS_PER_TASK as TASK, Host, Lanes, Matrix, Product, detach, vectorize,
};

/// Each step of a run multiplies the rounding errors in `R` by up to `a^2`. One run of five is up to
/// 100 times less accurate than single steps, whereas these two lose nothing.
const LONG_RUNS: &[usize] = &[3, 2];
const SINGLE_STEPS: &[usize] = &[1; STEPS];

pub(super) fn muon(cpu: &Cpu, updates: Vec<MuonUpdate>, step: &MuonStep) -> Vec<[Tensor<2>; 2]> {
    let work = |update: &MuonUpdate| Plan::cheapest(update.gradient.dims()).multiplications;
    let per_thread = updates.iter().map(work).sum::<usize>() / rayon::current_num_threads();
    let mut queue = Vec::from_iter(updates.into_iter().enumerate());
    queue.sort_by_key(|(_, update)| Reverse(work(update)));
    // A bridge hands its items out in order, so the threads end together, on the smallest.
    let done = queue.into_iter().par_bridge().map(|(index, update)| {
        let worker = Worker { cpu, shares_products: work(&update) > per_thread / 2 };
        (index, worker.update(update, step))
    });
    let mut done: Vec<_> = done.collect();
    done.sort_by_key(|&(index, _)| index);
    done.into_iter().map(|(_, state)| state).collect()
}

/// How the steps are divided into runs.
struct Plan {
    runs: &'static [usize],
    multiplications: usize,
}

impl Plan {
    fn cheapest([rows, columns]: [usize; 2]) -> Self {
        let (short, long) = (rows.min(columns), rows.max(columns));
        let of_run = |steps: &usize| short * short * (2 * long + (4 * steps - 3) * short);
        let [single, joined] = [SINGLE_STEPS, LONG_RUNS]
            .map(|runs| Self { runs, multiplications: runs.iter().map(of_run).sum() });
        if joined.multiplications < single.multiplications { joined } else { single }
    }
}

/// Updates one matrix.
struct Worker<'a> {
    cpu: &'a Cpu,
    /// Whether the matrix is so much of the work that other threads must help with it.
    shares_products: bool,
}

impl Worker<'_> {
    fn update(
        &self,
        MuonUpdate { state, gradient, learning_rate }: MuonUpdate,
        step: &MuonStep,
    ) -> [Tensor<2>; 2] {
        let shape = gradient.dims();
        let [mut value, mut mean] = state.map(|tensor| detach(tensor).0);
        let direction = self.unit_direction(detach(gradient).0, &mut mean, step);
        let runs = Plan::cheapest(shape).runs;
        let direction = runs.iter().fold(direction, |x, &steps| self.newton_schulz(&x, steps));
        let kept = 1.0 - learning_rate * step.weight_decay;
        self.blend(&mut value, kept, &direction, -learning_rate * adamw_scale(shape));
        [value, mean].map(Host::into_tensor)
    }

    /// Moves `mean` towards `gradient`, and returns their Nesterov mix with a norm of at most 1.
    fn unit_direction(&self, mut gradient: Host, mean: &mut Host, step: &MuonStep) -> Host {
        let (isa, momentum) = (self.cpu.isa, step.momentum as f32);
        let share = (step.gradient_scale * (1.0 - step.momentum)) as f32;
        let tasks = gradient.values_mut().par_chunks_mut(TASK);
        let squares = tasks.zip(mean.values_mut().par_chunks_mut(TASK)).map(|(values, means)| {
            vectorize!(isa, |lanes| {
                let mut squares = lanes.splat(0.0);
                for at in lanes.starts(values.len()) {
                    let fresh = lanes.load(&values[at..]) * share;
                    let mean = lanes.load(&means[at..]) * momentum + fresh;
                    let mix = mean * momentum + fresh;
                    mean.store(&mut means[at..]);
                    mix.store(&mut values[at..]);
                    squares = mix.mul_add(mix, squares);
                }
                f64::from(squares.sum())
            })
        });
        let norm = squares.collect::<Vec<_>>().iter().sum::<f64>().sqrt();
        let factor = norm.max(EPSILON).recip() as f32;
        let tasks = gradient.values_mut().par_chunks_mut(TASK);
        tasks.for_each(|values| vectorize!(isa, |lanes| lanes.scale(values, factor)));
        gradient
    }

    /// `x` after one run of `steps`. A tall matrix is treated as the transpose of a wide one.
    fn newton_schulz(&self, x: &Host, steps: usize) -> Host {
        let [rows, columns] = x.dims();
        let (x, is_tall) = (x.matrix(), rows > columns);
        let wide = if is_tall { x.transposed() } else { x };
        let mut gram = self.product(wide, wide.transposed());
        let mut factor = self.polynomial(&gram);
        let mut factors = factor.clone();
        for _ in 1..steps {
            let half = self.product(factor.matrix(), gram.matrix());
            gram = self.product(half.matrix(), factor.matrix());
            factor = self.polynomial(&gram);
            factors = self.product(factor.matrix(), factors.matrix());
        }
        if is_tall {
            self.product(x, factors.matrix().transposed())
        } else {
            self.product(factors.matrix(), x)
        }
    }

    /// `a I + b gram + c gram^2`.
    fn polynomial(&self, gram: &Host) -> Host {
        let ([side, _], [a, b, c]) = (gram.dims(), COEFFICIENTS);
        let mut sum = self.product(gram.matrix(), gram.matrix());
        self.blend(&mut sum, c, gram, b);
        sum.values_mut().iter_mut().step_by(side + 1).for_each(|diagonal| *diagonal += a as f32);
        sum
    }

    /// Replaces `sum` with `kept * sum + weight * term`.
    fn blend(&self, sum: &mut Host, kept: f64, term: &Host, weight: f64) {
        let (kept, weight) = (kept as f32, weight as f32);
        let tasks = sum.values_mut().par_chunks_mut(TASK).zip(term.values().par_chunks(TASK));
        tasks.for_each(|(sums, terms)| {
            vectorize!(self.cpu.isa, |lanes| {
                for at in lanes.starts(sums.len()) {
                    let sum = lanes.load(&sums[at..]) * kept + lanes.load(&terms[at..]) * weight;
                    sum.store(&mut sums[at..]);
                }
            });
        });
    }

    fn product(&self, left: Matrix<'_>, right: Matrix<'_>) -> Host {
        let product = Product::new(left, right);
        if self.shares_products {
            return self.cpu.matmul(product);
        }
        let mut output: Host = self.cpu.alloc([left.shape()[0], right.shape()[1]]);
        product.write(self.cpu.isa, output.matrix_mut());
        output
    }
}
