//! The page's pictures, within its limits of size and time.

use std::time::Instant;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jpeg_encoder::{ColorType, Encoder};
use serde::Serialize;

use super::Report;
use super::facts::Facts;
use super::matrix::most_confused;
use super::page::shorten;
use crate::data::{Channels, Image, Loader, Set, Size};
use crate::plot::list;
use crate::{Interpretation, Result};

const MISTAKES: usize = 12;
const SUSPECTS: usize = 24;
const BATCH: usize = 12;
const IN_A_CELL: usize = 24;

/// Right answers teach less, so the diagonal is dealt a picture only once in so many rounds.
const ROUNDS_FOR_A_RIGHT_ONE: usize = 4;

/// The cells get this many pictures in all, however late it is.
const FEWEST_IN_CELLS: usize = 48;

/// The most that the cells' pictures and captions take of the page.
const CELL_BYTES: usize = 4_000_000;

/// With no training to dwarf them, there is one heat map for this many scored images, since each costs as much
/// as scoring one or two.
const SCORED_FOR_A_HEAT_MAP: usize = 48;

/// The longer side of a picture, and of one in a cell.
const SIDE: usize = 224;
const SIDE_IN_A_CELL: usize = 128;

/// Up to this side a picture shows its pixels, and so must not be blurred by JPEG.
const PIXELATED_SIDE: usize = 64;
const JPEG_QUALITY: u8 = 80;

#[derive(Serialize)]
pub(super) struct Gallery {
    mistakes: Vec<Card>,
    suspects: Vec<Card>,
    batch: Vec<Card>,
    cells: Vec<Card>,
    is_pixelated: bool,
}

/// A picture with what its caption says.
#[derive(Default, Serialize)]
struct Card {
    /// A data URL, or nothing if the file can no longer be read.
    picture: Option<String>,
    heat_map: Option<String>,
    file: String,
    actual: String,
    predicted: String,
    confidence: f32,
    set: Option<Set>,
    cell: usize,
}

impl Card {
    fn new(loader: &Loader, index: usize, image: Option<&Image>, side: usize) -> Self {
        let (item, picture) = (loader.item(index), image.map(|image| data_url(image, side)));
        Self { picture, file: shorten(item.name()), actual: shorten(&list(item.labels())), ..Self::default() }
    }

    fn of(loader: &Loader, index: usize, side: usize) -> Self {
        Self::new(loader, index, loader.image(index).ok().as_ref(), side)
    }

    /// At most this much of the page: escaping makes six bytes of one, and the file's name stands twice.
    fn bytes(&self) -> usize {
        self.picture.as_ref().map_or(0, String::len) + 12 * self.file.len() + 200
    }
}

impl Gallery {
    pub fn of(report: &Report, facts: &Facts, began: Instant) -> Result<Self> {
        let (main, size) = (report.main_set(), report.classifier.description().preprocess.size);
        let suspects = facts.suspects.iter().take(SUSPECTS).map(|located| Card {
            predicted: shorten(&list(&located.suspect.suggested)),
            set: located.set,
            ..Card::of(located.loader, located.suspect.index, SIDE)
        });
        Ok(Self {
            mistakes: main.map(|found| mistakes(report, facts, found)).transpose()?.unwrap_or_default(),
            suspects: suspects.collect(),
            batch: report.train.or(main.map(Interpretation::loader)).and_then(batch).unwrap_or_default(),
            // These come last, and take the time that is left.
            cells: main
                .map(|found| cells(facts, found, || began.elapsed() < report.time_allowed))
                .unwrap_or_default(),
            is_pixelated: is_pixelated(size),
        })
    }
}

fn mistakes(report: &Report, facts: &Facts, found: &Interpretation) -> Result<Vec<Card>> {
    let (classifier, loader) = (report.classifier, found.loader());
    let heat_maps = match report.history {
        _ if !classifier.has_heat_maps() => 0,
        Some(_) => MISTAKES,
        None => loader.len().div_ceil(SCORED_FOR_A_HEAT_MAP),
    };
    let (mut cards, mut explained, mut images, mut classes) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for mistake in facts.mistakes.iter().take(MISTAKES) {
        let image = loader.image(mistake.index).ok();
        let card = Card::new(loader, mistake.index, image.as_ref(), SIDE);
        // A multi-label mistake may only have missed a class, and then nothing was wrongly seen.
        let wrongly_seen = mistake.predicted.iter().find(|class| !mistake.actual.contains(class));
        let class = wrongly_seen.and_then(|class| classifier.classes().index_of(class));
        if let Some((image, class)) = image.zip(class).filter(|_| explained.len() < heat_maps) {
            explained.push(cards.len());
            images.push(image);
            classes.push(class);
        }
        cards.push(Card {
            predicted: shorten(&list(&mistake.predicted)),
            confidence: mistake.confidence,
            ..card
        });
    }
    // A larger batch than the run's own might not fit in memory.
    let together = report.train.unwrap_or(loader).batch_size();
    for ((places, images), classes) in
        explained.chunks(together).zip(images.chunks(together)).zip(classes.chunks(together))
    {
        for (&place, map) in places.iter().zip(classifier.heat_maps(images, Some(classes))?) {
            cards[place].heat_map = Some(data_url(&map.overlay(), SIDE));
        }
    }
    Ok(cards)
}

/// The start of the first batch, or nothing if one of its files can no longer be read.
fn batch(loader: &Loader) -> Option<Vec<Card>> {
    let batch = loader.with_batch_size(BATCH.min(loader.batch_size())).ok()?.one_batch().ok()?;
    let card = |(image, &index): (Image, &usize)| Card::new(loader, index, Some(&image), SIDE);
    Some(batch.images().zip(&batch.indices).map(card).collect())
}

/// Deals pictures to the cells in turn, the most confused first, so that each has one before any has two.
fn cells(facts: &Facts, found: &Interpretation, has_time: impl Fn() -> bool) -> Vec<Card> {
    let (cells, loader) = (&facts.confusion, found.loader());
    let wrong = most_confused(cells);
    let right = Vec::from_iter((0..cells.len()).filter(|&at| cells[at].actual == cells[at].predicted));
    let turns = (0..IN_A_CELL).flat_map(|round| {
        let right = right.iter().filter(move |_| round.is_multiple_of(ROUNDS_FOR_A_RIGHT_ONE));
        let places = wrong.iter().map(move |&cell| (cell, round));
        let places = places.chain(right.map(move |&cell| (cell, round / ROUNDS_FOR_A_RIGHT_ONE)));
        places.filter_map(|(cell, place)| Some((cell, *cells[cell].confusion.items.get(place)?)))
    });
    let (mut cards, mut bytes) = (Vec::new(), 0);
    for (cell, item) in turns {
        let card = Card::of(loader, loader.indices()[item], SIDE_IN_A_CELL);
        bytes += card.bytes();
        if bytes > CELL_BYTES || cards.len() >= FEWEST_IN_CELLS && !has_time() {
            break;
        }
        cards.push(Card { cell, confidence: found.predictions().confidence(item), ..card });
    }
    cards
}

fn is_pixelated(size: Size) -> bool {
    size.width.max(size.height) <= PIXELATED_SIDE
}

/// `image`, no larger than `side`.
fn data_url(image: &Image, side: usize) -> String {
    let size = image.size();
    if is_pixelated(size) {
        return format!("data:image/png;base64,{}", STANDARD.encode(image.to_png()));
    }
    let image =
        image.resize(if size.width.max(size.height) > side { size.fit_inside(side.into()) } else { size });
    let colours = if image.channels() == Channels::Grey { ColorType::Luma } else { ColorType::Rgb };
    let mut jpeg = Vec::new();
    Encoder::new(&mut jpeg, JPEG_QUALITY)
        .encode(image.pixels(), image.width() as u16, image.height() as u16, colours)
        .expect("every small image is a valid JPEG, and writing to memory cannot fail");
    format!("data:image/jpeg;base64,{}", STANDARD.encode(jpeg))
}
