//! Which camera took a photo, and when.

use exif::{DateTime, In, Reader, Tag, Value};
use xxhash_rust::xxh3::Xxh3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Capture {
    /// A hash of the camera's make, model and serial number.
    pub camera: u64,
    /// Seconds on the camera's own clock.
    pub second: i64,
}

impl Capture {
    /// Reads an EXIF block, if it names both a camera and a moment.
    pub fn from_exif(block: Vec<u8>) -> Option<Self> {
        let exif = Reader::new()
            .continue_on_error(true)
            .read_raw(block)
            .or_else(|error| error.distill_partial_result(|_| {}))
            .ok()?;
        let text = |tag| match &exif.get_field(tag, In::PRIMARY)?.value {
            Value::Ascii(lines) => lines.first(),
            _ => None,
        };
        let mut camera = Xxh3::new();
        camera.update(text(Tag::Model).or(text(Tag::Make))?);
        for part in [Tag::Make, Tag::BodySerialNumber].into_iter().filter_map(text) {
            camera.update(part);
        }
        let moment = DateTime::from_ascii(text(Tag::DateTimeOriginal)?).ok()?;
        Some(Self { camera: camera.digest(), second: seconds(&moment)? })
    }
}

fn seconds(moment: &DateTime) -> Option<i64> {
    // A camera whose clock was never set writes zeros.
    if moment.month == 0 {
        return None;
    }
    // Years start in March here, which puts the leap day last.
    let months = i64::from(moment.year) * 12 + i64::from(moment.month) - 3;
    let (year, month) = (months / 12, months % 12);
    let days =
        year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + i64::from(moment.day);
    Some(
        ((days * 24 + i64::from(moment.hour)) * 60 + i64::from(moment.minute)) * 60
            + i64::from(moment.second),
    )
}
