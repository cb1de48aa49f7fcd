//! Public data sets, which are not part of the project. `TAPETUM_TEST_DATA` names their folder.

use std::path::{Path, PathBuf};

use tapetum_data::{CacheBudget, Channels, DataBlock, Image, Label, Listing, Preprocess, ProblemKind, Split};

use crate::fetching::fetcher;
use crate::support::{Folder, jpeg, mean_difference, of_kind};

fn data(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("TAPETUM_TEST_DATA").expect("TAPETUM_TEST_DATA names the data folder"))
        .join(name)
}

fn rgb(path: &Path) -> Image {
    Image::open(path).unwrap().to_channels(Channels::Rgb).into_owned()
}

#[test]
#[ignore = "needs the format samples in TAPETUM_TEST_DATA"]
fn every_format_sample_decodes_close_to_its_reference() {
    let files = Listing::folder(data("formats")).unwrap().images;
    assert!(files.len() > 250);
    let mut failures = Vec::new();
    for path in files {
        let reference = path.with_extension("png");
        match Image::open(&path).and(Preprocess::new(4).open(&path)) {
            Err(error) => failures.push(error.to_string()),
            Ok(_) if reference.exists() => {
                let difference = mean_difference(&rgb(&path), &rgb(&reference));
                failures
                    .extend((difference > 2.0).then(|| format!("{}: off by {difference}", path.display())));
            }
            Ok(_) => {}
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
#[ignore = "needs the format samples in TAPETUM_TEST_DATA"]
fn all_eight_orientations_come_out_upright() {
    let upright = |number| {
        Preprocess::new((60, 40)).open(data(&format!("formats/exif/Landscape_{number}.jpg"))).unwrap()
    };
    // Each photo shows its own number, so they are not quite equal.
    assert!((0..=8).all(|number| mean_difference(&upright(number), &upright(1)) < 2.0));
}

#[test]
#[ignore = "needs Oxford-IIIT Pet in TAPETUM_TEST_DATA"]
fn pets_load_by_table_and_by_pattern() {
    let report = DataBlock::images(data("pets/labels.csv")).check().unwrap();
    assert_eq!((report.classes.len(), report.train_items, report.valid_items), (37, 5920, 1470));

    let block = DataBlock::images(data("pets/images")).label(Label::regex(r"(.+)_\d+\.jpg$").unwrap());
    let report = block.split(Split::random(0.2).seed(42)).check().unwrap();
    assert_eq!((report.train_items, report.valid_items), (5912, 1478));
    assert!(of_kind(&report.problems, ProblemKind::CopyAcrossSplit).is_empty());
    assert!(!of_kind(&report.problems, ProblemKind::Copy).is_empty());
}

#[test]
#[ignore = "needs Oxford-IIIT Pet in TAPETUM_TEST_DATA"]
fn published_photos_all_read_and_their_smaller_copies_are_found() {
    let (listing, folder) = (Listing::folder(data("pets-originals")).unwrap(), Folder::new());
    assert_eq!((listing.images.len(), listing.ignored.len()), (150, 1));
    for (number, path) in listing.images.iter().enumerate() {
        let photo = rgb(path);
        let smaller = photo.resize((photo.width() * 6 / 10, photo.height() * 6 / 10));
        folder.write(&format!("train/{}/{number}.jpg", number % 2), std::fs::read(path).unwrap());
        folder.write(&format!("valid/{}/{number}.jpg", number % 2), jpeg(&smaller, 70, &[]));
    }
    assert_eq!(of_kind(&folder.block().check().unwrap().problems, ProblemKind::CopyAcrossSplit).len(), 150);
}

#[test]
#[ignore = "needs MNIST in TAPETUM_TEST_DATA"]
fn mnist_has_its_published_statistics() {
    let data = DataBlock::images(data("mnist")).load().unwrap();
    assert_eq!((data.train.len(), data.valid.unwrap().len()), (60_000, 10_000));
    let statistics = data.train.statistics().unwrap();
    assert!((statistics.mean[0] - 0.1307).abs() < 5e-5 && (statistics.deviation[0] - 0.3081).abs() < 5e-5);
}

#[test]
#[ignore = "needs CIFAR-10 in TAPETUM_TEST_DATA"]
fn cifar_loads_as_kaggle_ships_it() {
    let folder = Folder::new();
    let block = DataBlock::images(data("cifar10")).fetcher(fetcher(&folder)).cache(CacheBudget::none());
    let report = block.split(Split::random(0.1)).check().unwrap();
    assert_eq!((report.classes.len(), report.train_items, report.valid_items), (10, 9000, 1000));
}
