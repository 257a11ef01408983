//! Draws charts as SVG.

use super::lengths::Lengths;

const SIZE: [f64; 2] = [520.0, 250.0];
/// The plot's left and right edge, and its bottom and top.
const EDGES: [[f64; 2]; 2] = [[56.0, 500.0], [212.0, 10.0]];
/// A line of so few points shows them.
const MOST_DOTS: usize = 40;

/// Points, and the class that styles them.
pub(super) type Line = (Vec<[f64; 2]>, &'static str);

/// The lines over steps, or `None` if they have no points.
pub(super) fn lines(lines: &[Line], starts_at_zero: bool) -> Option<String> {
    let values = |axis: usize| {
        lines.iter().flat_map(move |(points, _)| points.iter().map(move |it| it[axis]))
    };
    values(0).next()?;
    let axes = [
        Axis::over(0, values(0).chain([0.0])),
        Axis::over(1, values(1).chain(starts_at_zero.then_some(0.0))),
    ];
    let mut marks = String::new();
    for (points, class) in lines {
        let places =
            Vec::from_iter(points.iter().map(|&[x, y]| (axes[0].place(x), axes[1].place(y))));
        let path: String = places.iter().map(|(x, y)| format!("{x:.1},{y:.1} ")).collect();
        marks += &format!(r#"<polyline class="{class}" points="{path}"/>"#);
        for (x, y) in places.iter().filter(|_| places.len() <= MOST_DOTS) {
            marks += &format!(r#"<circle class="{class}" cx="{x:.1}" cy="{y:.1}" r="2.5"/>"#);
        }
    }
    Some(frame(&axes, "step", &marks))
}

pub(super) fn histogram(Lengths { bin_width, counts }: &Lengths) -> String {
    let start = |bin: usize| bin as f64 * *bin_width as f64;
    let total = counts.iter().copied().map(f64::from).sum::<f64>().max(1.0);
    let shares = counts.iter().map(|&count| 100.0 * f64::from(count) / total);
    let axes =
        [Axis::over(0, [0.0, start(counts.len())]), Axis::over(1, shares.clone().chain([0.0]))];
    let bar = |(bin, share)| {
        let (x, y) = (axes[0].place(start(bin)), axes[1].place(share));
        let (width, height) = (0.9 * (axes[0].place(start(bin + 1)) - x), EDGES[1][0] - y);
        format!(r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}"/>"#)
    };
    frame(&axes, "tokens", &shares.enumerate().map(bar).collect::<String>())
}

fn frame([across, up]: &[Axis; 2], unit: &str, marks: &str) -> String {
    let ([width, height], [[left, right], [bottom, _]]) = (SIZE, EDGES);
    let mut svg = format!(r#"<svg viewBox="0 0 {width} {height}" role="img">"#);
    for (y, label) in up.ticks() {
        svg += &format!(r#"<line x1="{left}" x2="{right}" y1="{y:.1}" y2="{y:.1}"/>"#);
        svg += &format!(
            r#"<text x="{}" y="{:.1}" text-anchor="end">{label}</text>"#,
            left - 6.0,
            y + 4.0
        );
    }
    let labels = across.ticks().map(|(x, label)| (x, bottom + 16.0, label));
    for (x, y, label) in labels.chain([((left + right) / 2.0, height - 4.0, unit.to_owned())]) {
        svg += &format!(r#"<text x="{x:.1}" y="{y}" text-anchor="middle">{label}</text>"#);
    }
    svg + marks + "</svg>"
}

/// It runs from one multiple of `step` to another.
struct Axis {
    edges: [f64; 2],
    step: f64,
    first: f64,
    count: f64,
}

impl Axis {
    /// Axis 0 counts whole things, and axis 1 measures. There must be some `values`.
    fn over(axis: usize, values: impl IntoIterator<Item = f64>) -> Self {
        let bounds = (f64::INFINITY, f64::NEG_INFINITY);
        let (low, high) =
            values.into_iter().fold(bounds, |(low, high), it| (low.min(it), high.max(it)));
        let least = if axis == 0 { 1.0 } else { (high.abs() / 1e3).max(1e-12) };
        let wanted = (high / 5.0 - low / 5.0).max(least);
        let power = 10_f64.powf(wanted.log10().floor());
        let step = [1.0, 2.0, 5.0].map(|it| it * power).into_iter().find(|&step| step >= wanted);
        let step = step.unwrap_or(10.0 * power);
        let first = (low / step).floor();
        Self {
            edges: EDGES[axis],
            step,
            first,
            count: ((high / step).ceil() - first).clamp(1.0, 10.0),
        }
    }

    fn place(&self, value: f64) -> f64 {
        let [start, end] = self.edges;
        start + (value / self.step - self.first) / self.count * (end - start)
    }

    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let values = (0..=self.count as u8).map(|tick| (self.first + f64::from(tick)) * self.step);
        values.map(|value| (self.place(value), short(value)))
    }
}

/// A number in at most four digits, such as `0.25`, `3e-4` or `12.94k`.
pub(super) fn short(value: f64) -> String {
    let rounded = |value: f64| format!("{value:.3e}").parse().unwrap_or(value);
    let value = rounded(value);
    match value.abs() {
        0.0 => "0".to_owned(),
        ..1e-3 | 1e15.. => format!("{value:e}"),
        size => {
            let units = [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")];
            let (unit, suffix) =
                units.into_iter().find(|&(unit, _)| size >= unit).unwrap_or((1.0, ""));
            format!("{}{suffix}", rounded(value / unit))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_short() {
        let found = [-0.0, 0.1 + 0.2, 3e-4, -2.5, 999.99, 12_940.4, 3.2e9, 1e20].map(short);
        assert_eq!(found, ["0", "0.3", "3e-4", "-2.5", "1k", "12.94k", "3.2B", "1e20"]);
    }

    #[test]
    fn any_values_lie_inside_their_axis() {
        for values in
            [[0.0, 0.0], [3.3, 3.3], [-7.0, 0.02], [1e-9, 3e-9], [0.56, 3.4], [-1e308, 1e308]]
        {
            let (axis, [bottom, top]) = (Axis::over(1, values), EDGES[1]);
            assert!(
                values.iter().all(|&it| (top - 0.01..=bottom + 0.01).contains(&axis.place(it))),
                "{values:?}"
            );
            assert!((2..=8).contains(&axis.ticks().count()), "{values:?}");
        }
    }
}
