//! Writes TensorBoard's event files: TFRecords, of which each holds one protocol buffer.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use emberloom_core::{Error, Result, durable};

use super::{Callback, Control, Event};
use crate::{StepReport, ValidationReport};

/// Writes a run's metrics for `tensorboard --logdir`.
///
/// Each start makes a new file. It tells TensorBoard to forget the steps that a resumed run takes again.
#[derive(Debug)]
pub struct TensorBoard {
    folder: PathBuf,
    /// Only rank 0 has one.
    file: Option<(PathBuf, File)>,
}

impl TensorBoard {
    /// Writes to `folder`, which may be the run's own.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), file: None }
    }

    fn start(&mut self, steps_taken: u64) -> Result<()> {
        const VERSION: u8 = 3;
        const SESSION_LOG: u8 = 7;
        const STATUS: u8 = 1;
        const START: u64 = 1;

        durable::create_folder(&self.folder)?;
        // The files are read in the order of their names.
        let name =
            format!("events.out.tfevents.{:010}.{:09}", now().as_secs(), now().subsec_nanos());
        let path = self.folder.join(name);
        let file = File::create_new(&path).map_err(|error| Error::io("create", &path, error))?;
        self.file = Some((path, file));
        self.write(event(0).bytes(VERSION, b"brain.Event:2"))?;
        self.write(
            event(steps_taken + 1).bytes(SESSION_LOG, &Message::default().whole(STATUS, START).0),
        )
    }

    fn scalars(&mut self, step: u64, scalars: Vec<(String, f64)>) -> Result<()> {
        const SUMMARY: u8 = 5;
        const VALUE: u8 = 1;
        const TAG: u8 = 1;
        const SIMPLE_VALUE: u8 = 2;

        let summary = scalars.into_iter().fold(Message::default(), |summary, (tag, scalar)| {
            let value =
                Message::default().bytes(TAG, tag.as_bytes()).float(SIMPLE_VALUE, scalar as f32);
            summary.bytes(VALUE, &value.0)
        });
        self.write(event(step).bytes(SUMMARY, &summary.0))
    }

    fn write(&mut self, Message(event): Message) -> Result<()> {
        let Some((path, file)) = &mut self.file else { return Ok(()) };
        let len = (event.len() as u64).to_le_bytes();
        let record = [&len[..], &checksum(&len), &event, &checksum(&event)].concat();
        file.write_all(&record).map_err(|error| Error::io("write", path, error))
    }
}

impl Callback for TensorBoard {
    fn on_event(&mut self, event: &Event<'_>) -> Result<Control> {
        match *event {
            Event::Started { step, rank: 0, .. } => self.start(step)?,
            Event::Stepped { report, .. } => self.scalars(report.step, of_step(report))?,
            Event::Validated { report } => self.scalars(report.step, of_validation(report))?,
            _ => {}
        }
        Ok(Control::Continue)
    }
}

fn of_step(report: &StepReport) -> Vec<(String, f64)> {
    let own = [
        ("train/loss", report.loss),
        ("train/grad_norm", report.grad_norm),
        ("train/lr", report.lr),
        ("speed/tokens_per_second", report.tokens as f64 / report.seconds),
        ("speed/seconds", report.seconds),
        ("speed/data_wait_seconds", report.data_wait_seconds),
    ];
    let objectives =
        report.metrics.iter().map(|(name, &value)| (format!("train_metrics/{name}"), value));
    let known = [
        ("speed/share_of_peak", report.share_of_peak),
        ("speed/rank_wait_seconds", report.rank_wait_seconds),
    ];
    let known = known.into_iter().filter_map(|(tag, value)| Some((tag, value?)));
    own.into_iter()
        .chain(known)
        .map(|(tag, value)| (tag.to_owned(), value))
        .chain(objectives)
        .collect()
}

fn of_validation(report: &ValidationReport) -> Vec<(String, f64)> {
    let objectives =
        report.metrics.iter().map(|(name, &value)| (format!("valid_metrics/{name}"), value));
    [("valid/loss".to_owned(), report.loss)].into_iter().chain(objectives).collect()
}

/// An event's time and step.
fn event(step: u64) -> Message {
    const WALL_TIME: u8 = 1;
    const STEP: u8 = 2;
    Message::default().double(WALL_TIME, now().as_secs_f64()).whole(STEP, step)
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// TFRecord's masked CRC.
fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// An encoded protocol buffer. Each method adds a field, whose number must be below 16.
#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn whole(self, field: u8, value: u64) -> Self {
        self.raw(&[field << 3]).varint(value)
    }

    fn double(self, field: u8, value: f64) -> Self {
        self.raw(&[field << 3 | 1]).raw(&value.to_le_bytes())
    }

    fn bytes(self, field: u8, value: &[u8]) -> Self {
        self.raw(&[field << 3 | 2]).varint(value.len() as u64).raw(value)
    }

    fn float(self, field: u8, value: f32) -> Self {
        self.raw(&[field << 3 | 5]).raw(&value.to_le_bytes())
    }

    fn varint(self, value: u64) -> Self {
        match value {
            ..0x80 => self.raw(&[value as u8]),
            _ => self.raw(&[value as u8 | 0x80]).varint(value >> 7),
        }
    }

    fn raw(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }
}
