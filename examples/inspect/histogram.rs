use std::fmt;

const BAR_WIDTH: u64 = 40;

/// Lengths, counted between powers of two.
#[derive(Default)]
pub(crate) struct Histogram {
    counts: Vec<u64>,
    total: u64,
    longest: usize,
}

impl Histogram {
    pub(crate) fn add(&mut self, length: usize) {
        let bucket = length.checked_ilog2().map_or(0, |power| power as usize + 1);
        self.counts.resize(self.counts.len().max(bucket + 1), 0);
        self.counts[bucket] += 1;
        self.total += length as u64;
        self.longest = self.longest.max(length);
    }
}

impl FromIterator<usize> for Histogram {
    fn from_iter<I: IntoIterator<Item = usize>>(lengths: I) -> Self {
        let mut histogram = Self::default();
        lengths.into_iter().for_each(|length| histogram.add(length));
        histogram
    }
}

impl fmt::Display for Histogram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (count, tallest) =
            (self.counts.iter().sum::<u64>(), self.counts.iter().copied().max().unwrap_or(0));
        let mean = self.total as f64 / count.max(1) as f64;
        write!(
            f,
            "{count} lengths: {} in all, {mean:.1} on average, {} at most",
            self.total, self.longest
        )?;
        for (bucket, &count) in self.counts.iter().enumerate().skip_while(|&(_, &count)| count == 0)
        {
            let (from, to) = ((1u64 << bucket) / 2, (1u64 << bucket) - 1);
            let bar = "#".repeat((count * BAR_WIDTH).div_ceil(tallest) as usize);
            write!(f, "\n{from:>9} to {to:<9}{count:>10} {bar}")?;
        }
        Ok(())
    }
}
