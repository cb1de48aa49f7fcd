//! The report as a library makes it. `scripts/check_report.py` drives the page in a browser.

use tapetum::data::{Channels, Image, Random, Set, Source};
use tapetum::nn::{Flatten, Linear};
use tapetum::prelude::*;
use tapetum::report::Report;

/// Noise makes the largest pictures, and apostrophes the longest names once they are escaped.
#[test]
fn the_page_stays_under_ten_megabytes_and_names_stay_text() {
    const SIDE: usize = 72;
    let images = (0..2400).map(|index| {
        let mut random = Random::new(index, 0, 0);
        let noise = (0..3 * SIDE * SIDE).map(|_| random.up_to(255) as u8).collect();
        let name = format!("<script>{}{}", "'".repeat(300), index % 400);
        (Image::from_pixels(SIDE, Channels::Rgb, noise).unwrap(), name)
    });
    let data = DataBlock::new(Source::memory(images)).split(Split::random(0.8)).load().unwrap();
    let model = sequential![nn::AdaptiveAvgPool2d::new(4), Flatten, Linear::new(48, 400).no_bias()];
    let learner = Learner::new(TrainingData::standardized(data).unwrap(), model);
    let (classifier, found) = (learner.classifier().unwrap(), learner.interpret().unwrap());

    let folder = tempfile::tempdir().unwrap();
    let report = Report { scored: vec![(Some(Set::Valid), &found)], ..Report::new(&classifier) };
    let page = std::fs::read_to_string(report.save(&folder).unwrap()).unwrap();
    assert!(page.len() < 10_000_000, "{}", page.len());
    let pictures = page.matches("<figure data-cell").count();
    assert!((500..found.mistakes().len()).contains(&pictures), "{pictures} pictures did not reach the limit");
    assert!(page.matches("<script>").count() == 1 && page.contains("&lt;script&gt;"));
    assert!(page.contains("not clearly above") && page.contains("All 400 classes"));
}
