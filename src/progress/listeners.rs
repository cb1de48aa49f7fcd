//! Bars for the steps that report their progress to a listener.

use std::sync::{Mutex, PoisonError};

use super::Bar;
use crate::data::{Progress, Stage};
use crate::models::Download;

/// A unit's name, and how many of the counted things make one.
type Unit = (&'static str, u64);

const MEGABYTES: Unit = ("MB", 1_000_000);
const FILES: Unit = ("files", 1);

/// The bar of the latest step, until that step is done.
#[derive(Default)]
struct Latest(Mutex<Option<(String, Bar)>>);

impl Latest {
    fn show(&self, title: String, (unit, size): Unit, done: u64, total: Option<u64>) {
        let mut shown = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        shown.take_if(|(own, _)| *own != title);
        let start = || (title.clone(), Bar::new(title, unit, total.map(|total| total / size)));
        shown.get_or_insert_with(start).1.reach(done / size);
        shown.take_if(|_| Some(done) == total);
    }
}

/// Bars for [`DataBlock::on_progress`](crate::data::DataBlock::on_progress).
pub fn data_listener() -> impl Fn(Progress) + Send + Sync + 'static {
    let latest = Latest::default();
    move |Progress { stage, done, total }| {
        latest.show(
            stage.to_string(),
            if stage == Stage::Downloading { MEGABYTES } else { FILES },
            done,
            total,
        );
    }
}

/// Bars for [`Hub::on_progress`](crate::models::Hub::on_progress).
pub fn hub_listener() -> impl Fn(Download) + Send + Sync + 'static {
    let latest = Latest::default();
    move |Download { repository, done, total, .. }| {
        latest.show(format!("downloading {repository}"), MEGABYTES, done, total)
    }
}
