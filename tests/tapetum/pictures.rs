//! Figures, as files.

use tapetum::ConfusionMatrix;
use tapetum::data::Image;
use tapetum::plot::{self, Chart};

use crate::support::{assert_refused, image_learner, tinted, tinted_block};

#[test]
fn every_figure_saves_in_both_formats_with_its_words() {
    let (data, folder) = (tinted_block().load().unwrap(), tempfile::tempdir().unwrap());
    let mut learner = image_learner(data.clone());
    let (untrained, sweep) = (learner.interpret().unwrap(), learner.lr_find().unwrap());
    learner.fit_one_cycle(2, 0.01).unwrap();
    let misspelt = learner.recorder.plot_metric("acuracy").save(folder.path().join("figure.svg"));
    assert!(misspelt.unwrap_err().to_string().contains("\"accuracy\""));
    for (figure, words) in [
        (plot::item(&data.train, 2).unwrap(), ">red<"),
        (plot::batch_with_names(&data.train, 8, &["sky", "grass", "rose"]).unwrap(), ">grass<"),
        (learner.recorder.plot_loss(), ">validation<"),
        (learner.recorder.plot_metric("accuracy"), ">accuracy<"),
        (learner.recorder.plot_rate(), ">learning rate<"),
        (sweep.plot(), ">valley "),
        (untrained.confusion_matrix().plot(), ">predicted<"),
        (untrained.plot_mistakes(4).unwrap(), ">taken for "),
    ] {
        let [svg, png] =
            ["svg", "PNG"].map(|extension| folder.path().join("figure").with_extension(extension));
        figure.save(&svg).and(figure.save(&png)).unwrap();
        assert!(std::fs::read_to_string(svg).unwrap().contains(words), "{words}");
        assert!(Image::open(png).unwrap() == figure.image());
    }
}

#[test]
fn captions_and_images_reach_the_pixels() {
    let [bare, captioned, green] = [(2, " "), (2, "Жук"), (1, " ")]
        .map(|(colour, caption)| plot::grid([(tinted(&[colour], 0), caption)]).image());
    assert_eq!(bare.size(), captioned.size());
    assert!(bare != captioned && bare != green);
}

#[test]
fn names_stay_text() {
    let classes = vec!["<img src=x onerror=alert(1)>".to_owned(), "a&b\0".to_owned()];
    let svg = ConfusionMatrix { classes, counts: vec![vec![1, 0], vec![0, 0]] }.plot().svg();
    assert!(
        svg.contains(">&lt;img src=x onerror=alert(1)&gt;<")
            && svg.contains(">a&amp;b <")
            && !svg.contains("<img")
    );
}

#[test]
fn a_chart_with_nothing_to_show_is_still_drawn_and_other_formats_are_refused() {
    let figure = Chart::new("x", "y").logarithmic_x().line("none", [(0.0, 1.0), (1.0, f64::NAN)]).figure();
    assert!(!figure.svg().contains("NaN") && figure.image().width() > 500);
    assert_refused(figure.save("chart.jpg"), "`.svg`");
}
