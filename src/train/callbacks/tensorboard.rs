//! A fit's numbers as TensorBoard's event files.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use crc::{CRC_32_ISCSI, Crc};

use crate::protobuf::Message;
use crate::train::{Callback, Flow, Training, Validation};
use crate::{Error, Result, Team, Tensor};

// The fields of `Event`, in TensorBoard's `event.proto`.
const WALL_TIME: u64 = 1;
const STEP: u64 = 2;
const FILE_VERSION: u64 = 3;
const SUMMARY: u64 = 5;
const SESSION_LOG: u64 = 7;

// Those of `Summary`, of its `Value`, and of `SessionLog`.
const VALUE: u64 = 1;
const TAG: u64 = 1;
const SIMPLE_VALUE: u64 = 2;
const STATUS: u64 = 1;

/// The status that has TensorBoard drop what earlier files hold from this event's step on.
const START: i64 = 1;

static CHECKSUM: Crc<u32> = Crc::<u32>::new(&CRC_32_ISCSI);

/// Logs each batch's loss and rate as `step/…`, and each epoch's scores as `epoch/…`, for
/// `tensorboard --logdir FOLDER` to show while the fit runs.
///
/// Each fit adds a file. In TensorBoard, its steps take the place of any with the same numbers in earlier files.
#[derive(Debug)]
pub struct TensorBoard {
    folder: PathBuf,
    file: Option<File>,
}

impl TensorBoard {
    /// A log in `folder`, which is made if need be.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), file: None }
    }

    /// Appends an event as a TFRecord: its length and its bytes, each with a checksum.
    fn write(&mut self, step: usize, field: u64, contents: impl AsRef<[u8]>) -> Result<()> {
        let event = Message::default().double(WALL_TIME, now().as_secs_f64()).integer(STEP, step as i64);
        let event = event.bytes(field, contents).into_bytes();
        let length = (event.len() as u64).to_le_bytes();
        let masked =
            |bytes: &[u8]| CHECKSUM.checksum(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes();
        let record = [&length[..], &masked(&length), &event, &masked(&event)].concat();
        self.file.iter_mut().try_for_each(|file| file.write_all(&record)).map_err(Error::io(&self.folder))
    }

    fn write_scalars(
        &mut self,
        training: &Training,
        scalars: impl IntoIterator<Item = (String, f64)>,
    ) -> Result<Flow> {
        let value = |(tag, value): (String, f64)| {
            Message::default().bytes(TAG, tag).float(SIMPLE_VALUE, value as f32)
        };
        let summary = Message::default().each(VALUE, scalars.into_iter().map(value));
        self.write(training.recorder.steps.len(), SUMMARY, summary).map(|()| Flow::Continue)
    }
}

impl Callback for TensorBoard {
    fn before_fit(&mut self, training: &mut Training) -> Result<()> {
        if !Team::current().leads() {
            return Ok(());
        }
        // TensorBoard reads a folder's files in the order of their names.
        let began = now();
        let name = format!("events.out.tfevents.{}.{:09}.tapetum", began.as_secs(), began.subsec_nanos());
        let file = fs::create_dir_all(&self.folder).and_then(|()| File::create_new(self.folder.join(name)));
        self.file = Some(file.map_err(Error::io(&self.folder))?);
        self.write(0, FILE_VERSION, "brain.Event:2")?;
        self.write(training.recorder.steps.len() + 1, SESSION_LOG, Message::default().integer(STATUS, START))
    }

    fn after_step(&mut self, training: &mut Training, _: &Tensor) -> Result<()> {
        let last = training.recorder.steps.last().into_iter();
        let scalars =
            last.flat_map(|step| [("step/loss".into(), step.loss), ("step/learning_rate".into(), step.rate)]);
        self.write_scalars(training, scalars).map(drop)
    }

    fn after_epoch(&mut self, training: &mut Training, _: Option<&Validation>) -> Result<Flow> {
        let scores = training.recorder.epochs.last().into_iter().flat_map(|epoch| &epoch.scores);
        self.write_scalars(training, scores.map(|(name, score)| (format!("epoch/{name}"), *score)))
    }
}

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
