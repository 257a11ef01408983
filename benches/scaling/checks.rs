//! Cases that can be worked out by hand.

use emberloom::Result;
use emberloom::packing::{DpBalanced, Layout};

use crate::model::compute;
use crate::network::Network;
use crate::step::Step;

pub(crate) fn run() -> Result<()> {
    let time = |lengths: &[usize], groups, size, network| -> Result<_> {
        let layout = Layout::new(groups, 4096)?.with_context_parallel(size)?;
        Ok(Step::plan(&DpBalanced::new(), lengths, &layout)?.time(&network, true))
    };
    let one_rank = time(&[100, 2000, 4096], 1, 1, Network::ETHERNET)?;
    assert_close(one_rank.efficiency(), 1.0);
    let equal_lengths = time(&[1024; 512], 64, 1, Network::FREE)?;
    assert_close(equal_lengths.efficiency(), 1.0);
    let zigzag = time(&[32_768], 1, 8, Network::FREE)?;
    assert_close(zigzag.efficiency(), 1.0);

    // 48 times, each rank sends 4 MiB to 8 ranks of the other node, at 12.5 / 8 GB/s.
    let two_nodes = time(&[65_536], 1, 16, Network::ETHERNET)?;
    assert_close(two_nodes.key_values, 48.0 * (100e-6 + 8.0 * 4_194_304.0 / 1.5625e9));

    // One bucket, each way: 7/8 of it in the node, half of an eighth between the two, and 3 + 1 hops.
    let one_way = 7e6 / 300e9 + 0.5e6 / 50e9 + 3.0 * 5e-6 + 10e-6;
    assert_close(Network::INFINIBAND.all_reduce(16, 8e6), 2.0 * one_way);

    // Two tokens make three pairs.
    assert_close(compute(0..2), (6.0 * 494_032_768.0 * 2.0 + 12.0 * 24.0 * 896.0 * 3.0) / 300e12);
    Ok(())
}

#[track_caller]
fn assert_close(found: f64, expected: f64) {
    assert!((found / expected - 1.0).abs() < 1e-9, "{found} is not {expected}");
}
