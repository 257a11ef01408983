use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Finds the least loaded place that has room, for lengths that never grow.
///
/// A place that is too full waits until the lengths have come down to it, so no search is repeated.
/// Loads are kept as their bits, which are in order for numbers that are not negative.
#[derive(Default)]
pub(super) struct Lightest {
    /// Load, place and room.
    open: BinaryHeap<Reverse<(u64, usize, usize)>>,
    /// Room, place and load.
    waiting: BinaryHeap<(usize, usize, u64)>,
}

impl Lightest {
    /// Offers a place, unless it has no `room` at all.
    pub(super) fn offer(&mut self, place: usize, load: f64, room: Option<usize>) {
        self.open.extend(room.map(|room| Reverse((load.to_bits(), place, room))));
    }

    /// The lightest place with room for `length`, and its load.
    pub(super) fn find(&mut self, length: usize) -> Option<(usize, f64)> {
        while let Some(&(room, place, load)) =
            self.waiting.peek().filter(|waiting| waiting.0 >= length)
        {
            self.waiting.pop();
            self.open.push(Reverse((load, place, room)));
        }
        loop {
            let &Reverse((load, place, room)) = self.open.peek()?;
            if room >= length {
                return Some((place, f64::from_bits(load)));
            }
            self.open.pop();
            self.waiting.push((room, place, load));
        }
    }

    /// Replaces the offer that [`find`](Self::find) has just given.
    pub(super) fn update(&mut self, load: f64, room: Option<usize>) {
        if let Some(Reverse((_, place, _))) = self.open.pop() {
            self.offer(place, load, room);
        }
    }

    /// The most room in any place, after [`find`](Self::find) has found none.
    pub(super) fn most_room(&self) -> Option<usize> {
        self.waiting.peek().map(|waiting| waiting.0)
    }
}
