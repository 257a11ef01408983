//! Simulates training on 8, 64 and 1,024 GPUs with the real schedulers, for
//! `docs/reference/scaling.md`.
//!
//! ```sh
//! cargo bench --bench scaling
//! ```

mod checks;
mod model;
mod network;
mod step;

use emberloom::mock::MockDataset;
use emberloom::packing::{CostModel, DpBalanced, DynamicCp, Layout, PackingScheduler};
use emberloom::{Dataset, Result};
use serde_json::json;

use self::network::Network;
use self::step::{Step, Time};

const STEPS: usize = 20;
const MICRO_BATCH_TOKENS: usize = 8192;
const COLUMNS: [(&str, usize, Network); 5] = [
    ("8, one node", 8, Network::INFINIBAND),
    ("64, InfiniBand", 64, Network::INFINIBAND),
    ("1,024, InfiniBand", 1024, Network::INFINIBAND),
    ("64, Ethernet", 64, Network::ETHERNET),
    ("1,024, Ethernet", 1024, Network::ETHERNET),
];

#[derive(Clone, Copy)]
struct Run<'a> {
    data: &'a MockDataset,
    tokens_per_rank: usize,
    scheduler: &'a dyn PackingScheduler,
    context_parallel: usize,
    shard_optimizer: bool,
}

fn main() -> Result<()> {
    checks::run()?;

    // In the unit of `attention`, 2,300 is what a token's keys and values take on InfiniBand.
    let cost = CostModel::transformer(model::WIDTH).communication(2300.0);
    let (balanced, dynamic) = (DpBalanced::new(), DynamicCp::new());
    let short = Run {
        data: &lognormal(1024, 1.1, 4096)?,
        tokens_per_rank: 16_384,
        scheduler: &balanced,
        context_parallel: 1,
        shard_optimizer: false,
    };
    let shorter = Run { data: &lognormal(200, 1.1, 4096)?, ..short };
    table(
        "Up to 4,096 tokens",
        &[
            ("`DpBalanced`", short),
            ("A sharded optimizer", Run { shard_optimizer: true, ..short }),
            ("65,536 tokens a rank", Run { tokens_per_rank: 65_536, ..short }),
            ("4,096 tokens a rank", Run { tokens_per_rank: 4096, ..short }),
            ("A mean length of 200", shorter),
            ("The same, with a fitted cost", Run { scheduler: &balanced.cost(cost), ..shorter }),
            ("`DynamicCp`", Run { scheduler: &dynamic, ..short }),
        ],
    )?;

    let long = Run { data: &lognormal(4096, 1.5, 65_536)?, tokens_per_rank: 32_768, ..short };
    table(
        "Up to 65,536 tokens",
        &[
            ("`DpBalanced`, groups of 8", Run { context_parallel: 8, ..long }),
            ("`DynamicCp`", Run { scheduler: &dynamic, ..long }),
            ("The same, with a fitted cost", Run { scheduler: &dynamic.cost(cost), ..long }),
        ],
    )
}

fn lognormal(mean: usize, sigma: f64, longest: usize) -> Result<MockDataset> {
    let config = json!({
        "mode": "distribution",
        "min_seq_len": 16,
        "mean_seq_len": mean,
        "lognormal_sigma": sigma,
    });
    MockDataset::new(&config.to_string().parse()?, longest, 0, 0)
}

fn table(title: &str, rows: &[(&str, Run<'_>)]) -> Result<()> {
    println!("| {title} | {} |", COLUMNS.map(|(name, ..)| name).join(" | "));
    println!("|---|{}", "---|".repeat(COLUMNS.len()));
    for (name, run) in rows {
        print!("| {name} |");
        for (_, ranks, network) in COLUMNS {
            print!(" {} |", run.time(ranks, &network)?);
        }
        println!();
    }
    println!();
    Ok(())
}

impl Run<'_> {
    fn time(&self, ranks: usize, network: &Network) -> Result<Time> {
        let layout = Layout::new(ranks / self.context_parallel, MICRO_BATCH_TOKENS)?
            .with_context_parallel(self.context_parallel)?;
        let indices = (0..self.data.len()).cycle();
        let mut samples = indices.filter_map(|index| self.data.length(index)).peekable();
        let mut time = Time::default();
        for _ in 0..STEPS {
            let (mut lengths, mut room) = (Vec::new(), ranks * self.tokens_per_rank);
            while let Some(length) = samples.next_if(|&length| length <= room) {
                lengths.push(length);
                room -= length;
            }
            time +=
                Step::plan(self.scheduler, &lengths, &layout)?.time(network, self.shard_optimizer);
        }
        Ok(time)
    }
}
