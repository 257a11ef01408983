use super::problem::{Bin, Problem};

/// Puts each sample of `order` into the first pack that has room. Longest first, that needs at most
/// 11/9 of the fewest packs, plus one.
pub(super) fn first_fit(problem: &Problem<'_>, order: &[usize], ranks: usize) -> Vec<Bin> {
    // A binary tree in which a node holds the most room of the packs below it.
    let leaves = order.len().next_power_of_two();
    let mut most_room = vec![problem.room(&problem.bin(ranks)); 2 * leaves];
    let mut bins = Vec::new();
    for &sample in order {
        let mut node = 1;
        while node < leaves {
            node = 2 * node + usize::from(most_room[2 * node] < Some(problem.lengths[sample]));
        }
        if node - leaves == bins.len() {
            bins.push(problem.bin(ranks));
        }
        let bin = &mut bins[node - leaves];
        problem.add(bin, sample);
        most_room[node] = problem.room(bin);
        while node > 1 {
            node /= 2;
            most_room[node] = most_room[2 * node].max(most_room[2 * node + 1]);
        }
    }
    bins
}
