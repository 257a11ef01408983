use std::io::Write;
use std::path::PathBuf;

use clap::{ArgGroup, Args};
use emberloom::mock::{MockConfig, MockDataset, read_lengths};
use emberloom::packing::{CostModel, Layout, Pack, PackingScheduler, PlanQuality, SchedulerChoice};
use emberloom::{Dataset, Error, Result};
use serde_json::json;

use crate::exit::say;
use crate::histogram::Histogram;

#[derive(Args)]
#[command(group = ArgGroup::new("source").required(true))]
pub(crate) struct Flags {
    /// A file with the length of each sample in the step
    #[arg(long, value_name = "CSV", group = "source")]
    lengths: Option<PathBuf>,
    /// Mock lengths, configured as in Megatron-LM
    #[arg(long, value_name = "JSON_OR_PATH", group = "source")]
    mock: Option<String>,
    /// The most mock samples in the step
    #[arg(long, value_name = "N", default_value_t = 10_000, conflicts_with = "lengths")]
    samples: usize,
    /// Cut mock samples to this length [default: refuse those that do not fit]
    #[arg(long, value_name = "N", conflicts_with = "lengths")]
    max_length: Option<usize>,
    /// The data-parallel size
    #[arg(long, value_name = "N")]
    dp: usize,
    /// The context-parallel size
    #[arg(long, value_name = "N", default_value_t = 1)]
    cp: usize,
    /// The most tokens on one rank at once
    #[arg(long, value_name = "N")]
    capacity: usize,
    /// dp_balanced or dynamic_cp
    #[arg(long, value_name = "NAME", default_value_t)]
    scheduler: SchedulerChoice,
}

pub(crate) fn show(flags: &Flags, json: bool, out: &mut impl Write) -> Result<()> {
    let layout = Layout::new(flags.dp, flags.capacity)?.with_context_parallel(flags.cp)?;
    let lengths = match (&flags.lengths, &flags.mock) {
        (Some(path), _) => read_lengths(path)?,
        (None, config) => {
            mock_lengths(&config.as_deref().unwrap_or_default().parse()?, flags, &layout)?
        }
    };
    let plan = flags.scheduler.schedule(&lengths, &layout)?;
    if json {
        let group = |pack: &Pack| json!([pack.ranks().start, pack.ranks().len(), pack.samples()]);
        let steps: Vec<Vec<_>> =
            plan.micro_steps().map(|packs| packs.iter().map(group).collect()).collect();
        return Ok(writeln!(out, "{}", json!({ "steps": steps }))?);
    }
    let quality = PlanQuality::measure(&plan, &lengths, &layout, &CostModel::default())?;
    let lengths = Histogram::from_iter(lengths);
    Ok(writeln!(
        out,
        "in tokens, {lengths}\n\n{} on {} ranks:\n{quality}",
        flags.scheduler,
        layout.ranks()
    )?)
}

fn mock_lengths(config: &MockConfig, flags: &Flags, layout: &Layout) -> Result<Vec<usize>> {
    // The defaults of the lengths follow from a fixed group, so that both schedulers plan the same.
    let group = flags.capacity.saturating_mul(flags.cp);
    let mut mock = MockDataset::new(config, flags.max_length.unwrap_or(group), 0, 0)?;
    if mock.truncated() > 0
        && flags.max_length.is_none()
        && flags.scheduler == SchedulerChoice::DynamicCp
    {
        mock = MockDataset::new(config, flags.capacity.saturating_mul(layout.ranks()), 0, 0)?;
    }
    if mock.truncated() > 0 && flags.max_length.is_none() {
        let problem = format!(
            "{} mock samples do not fit; raise it, or cut them with --max-length",
            mock.truncated()
        );
        return Err(Error::setting("the capacity", flags.capacity, problem));
    }
    // A mock sample may have that many targets, and so one token more.
    let length = |index| Some(mock.length(index)?.min(flags.max_length.unwrap_or(usize::MAX)));
    let lengths: Vec<usize> = (0..mock.len().min(flags.samples)).filter_map(length).collect();
    let (planned, all, cut, short) = (lengths.len(), mock.len(), mock.truncated(), mock.left_out());
    say!(
        "planning {planned} of {all} mock samples, of which {cut} were cut; {short} more were too short"
    );
    Ok(lengths)
}
