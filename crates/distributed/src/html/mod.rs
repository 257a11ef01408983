//! `report.html`. It has no scripts, and all text that comes from a run goes through [`escaped`].

mod chart;
mod history;
mod lengths;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::PathBuf;

use emberloom_core::{Error, Result, durable};
use serde::Deserialize;
use serde_json::Value;

use self::chart::short;
use self::history::{History, Series};
pub(crate) use self::lengths::Lengths;
use crate::RunPlan;

/// A run's plots and settings, as one file that needs no network: `report.html` in its folder.
///
/// The learner writes it as the run goes on. Write it yourself to add what the model has generated.
#[derive(Clone, Debug)]
pub struct HtmlReport {
    folder: PathBuf,
    samples: Vec<String>,
}

impl HtmlReport {
    /// The report of the run in `folder`.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), samples: Vec::new() }
    }

    /// Shows these texts, as they are. The learner's next report has none.
    #[must_use]
    pub fn samples(self, samples: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { samples: samples.into_iter().map(Into::into).collect(), ..self }
    }

    /// Makes it from the run's `metrics.jsonl` and `run.json`.
    pub fn write(&self) -> Result<()> {
        let log = self.folder.join("metrics.jsonl");
        let history = File::open(&log).map(BufReader::new).and_then(History::read);
        let history = history.map_err(|error| Error::io("read", &log, error))?;
        // A run that has failed in its first step has none.
        let run = fs::read(self.folder.join("run.json")).ok();
        let run = run.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        durable::replace(&self.folder.join("report.html"), self.page(&history, run))
    }

    fn page(&self, history: &History, mut run: Value) -> String {
        let lengths = run.get_mut("lengths").and_then(|it| Lengths::deserialize(it.take()).ok());
        let plan = run.get_mut("plan").and_then(|it| RunPlan::deserialize(it.take()).ok());
        let plan =
            plan.map(|plan| String::from_iter(plan.rows().map(|(name, text)| row(name, &text))));
        let plot = |series: &Series| chart::lines(&[(series.points(), "first")], true);
        let losses = [(history.loss.points(), "first"), (history.valid_loss.points(), "second")];
        let samples = self.samples.iter().map(|sample| format!("<pre>\n{}</pre>", escaped(sample)));
        let sections = [
            (
                r#"Loss <small class="first">training</small> <small class="second">validation</small>"#,
                chart::lines(&losses, false),
            ),
            ("Learning rate", plot(&history.learning_rate)),
            ("Tokens a second", plot(&history.tokens_per_second)),
            ("Gradient norm <small>before clipping</small>", plot(&history.gradient_norm)),
            ("Lengths <small>% of the samples</small>", lengths.as_ref().map(chart::histogram)),
            ("Time", time(history)),
            ("Plan", plan.map(|rows| format!(r#"<table class="plan">{rows}</table>"#))),
            ("Samples", samples.reduce(|all, next| all + &next)),
        ];
        let section = |(title, body): (&str, Option<String>)| {
            Some(format!("<section><h2>{title}</h2>{}</section>\n", body?))
        };
        format!(
            r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{name}</title><style>{style}</style></head>
<body><header><h1>{name}</h1><p>{summary}</p></header><main>
{sections}<section class="wide"><h2>Settings</h2><table>{settings}</table></section>
</main></body></html>
"#,
            name = escaped(&self.folder.display().to_string()),
            style = include_str!("style.css"),
            summary = summary(history, &run),
            sections = sections.into_iter().filter_map(section).collect::<String>(),
            settings = settings("", &run),
        )
    }
}

fn summary(history: &History, run: &Value) -> String {
    let History { last_step, tokens, seconds, unreadable_lines: unreadable, .. } = *history;
    let parts = [
        Some(format!("step {last_step}")),
        (tokens > 0.0).then(|| format!("{} tokens", short(tokens))),
        Some(if seconds < 60.0 {
            format!("{seconds:.1} s")
        } else {
            format!("{} minutes", short(seconds / 60.0))
        }),
        history.last_valid_loss.map(|loss| format!("validation loss {}", short(loss))),
        run["parameters"].as_f64().map(|count| format!("{} parameters", short(count))),
        run["device"].as_str().map(escaped),
        (unreadable > 0).then(|| format!("{unreadable} lines of metrics.jsonl could not be read")),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(" &middot; ")
}

fn time(history: &History) -> Option<String> {
    let History { seconds, data_wait_seconds: waited, phases, kernels, .. } = history;
    if !phases.is_empty() {
        let whole = phases.values().sum();
        return Some(shares(phases, whole) + "<h2>Kernels</h2>" + &shares(kernels, whole));
    }
    let parts = [("waiting for data", *waited), ("computing", seconds - waited)];
    let parts = parts.map(|(name, seconds)| (name.to_owned(), seconds)).into();
    let hint = "<p><small>Turn on the time breakdown for each phase and kernel.</small></p>";
    (*seconds > 0.0).then(|| shares(&parts, *seconds) + hint)
}

/// A table of bars, from the longest.
fn shares(parts: &BTreeMap<String, f64>, whole: f64) -> String {
    let mut parts = Vec::from_iter(parts);
    parts.sort_by(|a, b| b.1.total_cmp(a.1));
    let row = |(name, seconds): (&String, &f64)| {
        let (name, share) = (escaped(name), 100.0 * seconds / whole);
        format!(
            r#"<tr><td>{name}</td><td><div class="bar" style="width:{share:.1}%"></div></td><td class="share">{share:.1}%</td></tr>"#
        )
    };
    format!("<table>{}</table>", parts.into_iter().map(row).collect::<String>())
}

/// A row for each value that is set, under its path.
fn settings(path: &str, value: &Value) -> String {
    let inner = |(name, value): (&String, _)| match path {
        "" => settings(name, value),
        _ => settings(&format!("{path}.{name}"), value),
    };
    match value {
        Value::Null => String::new(),
        Value::Object(fields) => fields.iter().map(inner).collect(),
        Value::String(text) => row(path, text),
        other => row(path, &other.to_string()),
    }
}

fn row(name: &str, text: &str) -> String {
    format!("<tr><td>{}</td><td>{}</td></tr>\n", escaped(name), escaped(text))
}

/// For an element's content, and not for an attribute.
fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
