//! Which rows of each parameter a rank updates, when the optimizer's state is sharded (ZeRO-1).

use std::collections::BTreeMap;
use std::ops::Range;

use burn::Tensor;
use emberloom_core::{Error, ErrorKind, Result};

use crate::balance::deal;
use crate::checkpoint::Spread;
use crate::{Parameter, World};

pub(super) struct Shares {
    by_name: BTreeMap<String, Share>,
    world: World,
}

/// What this rank updates of one parameter.
enum Share {
    Nothing,
    Whole,
    /// At least one row. Those of a later rank come later.
    Rows {
        own: Range<usize>,
        all: usize,
    },
}

impl Shares {
    /// A parameter that may not be cut, or that has fewer rows than there are ranks, goes whole to one.
    pub(super) fn new(parameters: &[Parameter], may_cut: bool, world: &World) -> Self {
        let (rank, ranks) = (world.rank(), world.size());
        let (cut, whole): (Vec<_>, Vec<_>) =
            parameters.iter().partition(|it| may_cut && it.matrix_shape()[0] >= ranks);
        let sizes = Vec::from_iter(whole.iter().map(|it| it.size()));
        let whole = whole.into_iter().zip(deal(&sizes, vec![0; ranks])).map(|(it, owner)| {
            (it.name.clone(), if owner == rank { Share::Whole } else { Share::Nothing })
        });
        let cut = cut.into_iter().map(|it| {
            let [all, _] = it.matrix_shape();
            let own = all * rank / ranks..all * (rank + 1) / ranks;
            (it.name.clone(), Share::Rows { own, all })
        });
        Self { by_name: whole.chain(cut).collect(), world: world.clone() }
    }

    /// Each parameter's next value, from its value and its gradient, once each rank has made the
    /// `step` of its own rows.
    pub(super) fn update<'a>(
        &self,
        wholes: Vec<(&'a Parameter, [Tensor<2>; 2])>,
        step: impl FnOnce(Vec<(&'a Parameter, [Tensor<2>; 2])>) -> Result<Vec<Tensor<2>>>,
    ) -> Result<Vec<Tensor<2>>> {
        let (mut parts, mut places) = (Vec::new(), Vec::new());
        for (parameter, [value, gradient]) in wholes {
            let share = &self.by_name[&parameter.name];
            places.push((share, value.dims(), value.device(), value.dtype()));
            parts.extend(
                share.cut(value).zip(share.cut(gradient)).map(|pair| (parameter, pair.into())),
            );
        }
        // A rank may fail only while the others can still be told.
        let mut parts = self.world.agree_soon(step(parts))?.into_iter();
        let mut part = || parts.next().expect("each part has a next value");
        let terms = places.into_iter().map(|(share, shape, device, dtype)| {
            // Adding 0 would turn -0 into 0, whereas adding -0 changes no bit.
            let nothing = || Tensor::full(shape, -0.0, (&device, dtype));
            match share {
                Share::Nothing => nothing(),
                Share::Whole => part(),
                Share::Rows { own, .. } => nothing().slice_assign(own.clone(), part()),
            }
        });
        self.world.communicator().sum_tensors(terms.collect())
    }

    /// What the other ranks have of a tensor of state, of which this one has `rows`.
    pub(super) fn spread(&self, parameter: &str, rows: usize) -> Result<Spread> {
        match &self.by_name[parameter] {
            Share::Rows { own, all } if rows == own.len() => Ok(Spread::Rows(*all)),
            Share::Rows { .. } => Err(not_by_rows()),
            Share::Whole | Share::Nothing => Ok(Spread::Own),
        }
    }

    /// Which of the `rows` of a stored tensor of state are this rank's, if it has a share.
    pub(super) fn own_rows(&self, parameter: &str, rows: usize) -> Result<Option<Range<usize>>> {
        match self.by_name.get(parameter) {
            Some(Share::Rows { own, all }) if rows == *all => Ok(Some(own.clone())),
            Some(Share::Rows { .. }) => Err(not_by_rows()),
            Some(Share::Whole) => Ok(Some(0..rows)),
            Some(Share::Nothing) | None => Ok(None),
        }
    }
}

impl Share {
    fn cut(&self, whole: Tensor<2>) -> Option<Tensor<2>> {
        match self {
            Self::Nothing => None,
            Self::Whole => Some(whole),
            Self::Rows { own, .. } => {
                // A slice would be a view of the whole, which a change in place copies.
                let rows = Tensor::arange(own.start as i64..own.end as i64, &whole.device());
                Some(whole.select(0, rows))
            }
        }
    }
}

fn not_by_rows() -> Error {
    Error::new(
        ErrorKind::InvalidSetting,
        "it does not have its parameter's rows, so `Optimizer::needs_whole_matrices` must be true",
    )
}
