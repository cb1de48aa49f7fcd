use tapetum_data::{DataBlock, Inputs, Label, Listing, ProblemKind, Source, SourceOptions, Targets};

use crate::support::{Folder, assert_finding, assert_refused, labelled, names, scene};

fn by_label(folder: &Folder, label: Label) -> tapetum_data::Result<Source> {
    Source::open_with(folder.path(), &SourceOptions::default().label(label))
}

#[test]
fn class_folders_take_any_name_depth_and_extension() {
    let folder = Folder::of_images(["猫/a.JPG", "猫/2021/b.jpeg", "big dog/-c.Png", "big dog/no extension"]);
    folder.write("猫/notes.txt", "fed at noon");
    assert_eq!(
        labelled(&Source::open(folder.path()).unwrap()),
        ["big dog/-c.Png=big dog", "big dog/no extension=big dog", "猫/2021/b.jpeg=猫", "猫/a.JPG=猫"]
    );
    assert_eq!(folder.block().load().unwrap().ignored, [folder.join("猫/notes.txt")]);
}

#[test]
fn hidden_files_and_system_folders_are_not_data() {
    let folder = Folder::of_classes(&["cat", "dog", ".ipynb_checkpoints", "__MACOSX/cat", "cat/@eaDir"], 5);
    for litter in ["cat/._1.jpg", "cat/Thumbs.db", ".DS_Store"] {
        folder.write(litter, "not an image");
    }
    let report = folder.block().check().unwrap();
    assert_eq!(report.classes.names(), ["cat", "dog"]);
    assert_eq!((report.train_items, report.valid_items, report.ignored_files), (8, 2, 0));
    assert_eq!(report.problems, []);
}

#[test]
fn set_folders_are_known_in_every_spelling() {
    for (train, valid) in
        [("train", "valid"), ("Train", "Validation"), ("TRAIN", "val"), ("training", "testing")]
    {
        let folders = [train, valid].map(|set| ["a", "b"].map(|class| format!("{set}/{class}")));
        let folders: Vec<&str> = folders.as_flattened().iter().map(String::as_str).collect();
        let data = Folder::of_classes(&folders, 1).block().load().unwrap();
        assert_eq!(names(&data.valid.unwrap()), [format!("{valid}/a/0.png"), format!("{valid}/b/0.png")]);
        assert_eq!(data.train.len(), 2);
    }
}

#[test]
fn a_test_folder_is_kept_apart_from_validation() {
    let report = Folder::of_classes(&["train/a", "train/b", "test/a", "test/b"], 5).block().check().unwrap();
    assert_eq!((report.train_items, report.valid_items, report.test_items), (8, 2, 10));

    let folder = Folder::of_classes(&["train/a", "train/b", "valid/a", "valid/b", "test"], 1);
    let data = folder.block().load().unwrap();
    assert!(data.test.is_none() && data.problems.is_empty());
    assert_eq!(data.unlabelled, [folder.join("test/0.png")]);
}

#[test]
fn train_can_be_a_class() {
    let report = Folder::of_classes(&["boat", "car", "train"], 5).block().check().unwrap();
    assert_eq!(report.classes.names(), ["boat", "car", "train"]);
}

#[test]
fn a_wrapping_folder_is_looked_through() {
    let report = Folder::of_classes(&["set v2/cat", "set v2/dog"], 5).block().check().unwrap();
    assert_eq!(report.classes.names(), ["cat", "dog"]);
}

#[test]
fn classes_are_matched_by_name_across_sets() {
    let data = Folder::of_classes(&["train/a", "train/b", "train/c", "valid/b", "valid/c"], 1)
        .block()
        .load()
        .unwrap();
    assert_eq!(data.valid.unwrap().targets(), Targets::Single(vec![1, 2]));
    assert_finding(&data.problems, ProblemKind::MissingClass, &["validation set has no image of \"a\""]);
}

#[test]
fn a_class_only_in_validation_is_reported_before_training() {
    let data = Folder::of_classes(&["train/a", "train/b", "valid/a", "valid/b", "valid/c"], 1)
        .block()
        .load()
        .unwrap();
    assert_finding(&data.problems, ProblemKind::MissingClass, &["training set has no image of \"c\""]);
}

#[test]
fn numeric_classes_sort_by_value_and_a_given_order_is_kept() {
    let folder = Folder::of_classes(&["1", "2", "10"], 5);
    assert_eq!(folder.block().check().unwrap().classes.names(), ["1", "2", "10"]);
    let report = folder.block().classes(["10", "1"]).check().unwrap();
    assert_eq!(report.classes.names(), ["10", "1"]);
    assert_eq!((report.train_items + report.valid_items, report.left_out), (10, 5));
    assert_refused(folder.block().classes(["1", "1"]).check(), "listed twice");
}

#[test]
fn stray_images_are_counted() {
    let folder = Folder::of_images([
        "train/a/1.png",
        "train/b/1.png",
        "train/loose.png",
        "valid/a/1.png",
        "cover.png",
    ]);
    let problems = folder.block().check().unwrap().problems;
    assert_finding(&problems, ProblemKind::Unlabelled, &["train/loose.png"]);
    assert_finding(&problems, ProblemKind::Unassigned, &["cover.png"]);
}

#[test]
fn rules_label_a_flat_folder() {
    let folder = Folder::of_images(["x/great_dane_1.jpg", "x/pug_12.jpg", "x/cover.jpg"]);
    let expected = ["x/great_dane_1.jpg=great_dane", "x/pug_12.jpg=pug"];
    for pattern in [r"(.+)_\d+\.jpg$", r"/([^/]+)_\d+\.jpg$"] {
        assert_eq!(labelled(&by_label(&folder, Label::regex(pattern).unwrap()).unwrap()), expected);
    }
    let closure = Label::with(|path| Some(path.file_stem()?.to_str()?.rsplit_once('_')?.0.to_owned()));
    assert_eq!(labelled(&by_label(&folder, closure).unwrap()), expected);
    assert_eq!(labelled(&by_label(&folder, Label::parent_folder()).unwrap())[0], "x/cover.jpg=x");
    assert_refused(by_label(&folder, Label::regex(r"(\d+)\.png").unwrap()), "does not match");
}

#[test]
fn bad_patterns_are_refused() {
    assert_refused(Label::regex("(a").map(drop), "unclosed group");
    assert_refused(Label::regex(r"\d+").map(drop), "has no group");
}

#[test]
fn bad_folders_are_refused() {
    assert_refused(DataBlock::images("no/such/folder").load(), "no/such/folder");
    assert_refused(Folder::new().block().load(), "no images here");
    assert_refused(Folder::of_classes(&["cat"], 3).block().load(), "one class, \"cat\"");
    let flat = Folder::of_images(["1.png", "2.png"]);
    assert_refused(flat.block().load(), "not in class folders");
    assert_refused(DataBlock::images(flat.join("1.png")).load(), "one image");
    assert_refused(Folder::of_classes(&["cat", "dog"], 1).block().load(), "no image to validate on");
}

#[cfg(unix)]
#[test]
fn links_are_followed_but_not_round_a_loop() {
    let folder = Folder::of_images(["data/cat/1.png", "elsewhere/1.png"]);
    for (target, link) in
        [("elsewhere", "data/dog"), ("data", "data/cat/up"), ("", "data/cat/top"), ("gone", "data/cat/2.png")]
    {
        std::os::unix::fs::symlink(folder.join(target), folder.join(link)).unwrap();
    }
    let listing = Listing::folder(folder.join("data")).unwrap();
    assert_eq!(listing.images, [folder.join("data/cat/1.png"), folder.join("data/dog/1.png")]);
    assert_finding(&listing.problems, ProblemKind::Unreadable, &["cat/2.png"]);
}

#[test]
fn the_split_does_not_depend_on_the_order_on_disk() {
    let valid_names = |numbers: Vec<u64>| {
        let folder = Folder::new();
        for number in numbers {
            folder.write(&format!("{}/{number}.png", number % 2), scene(number, 8).to_png());
        }
        names(&folder.block().seed(3).load().unwrap().valid.unwrap())
    };
    assert_eq!(valid_names((0..20).collect()), valid_names((0..20).rev().collect()));
}

#[test]
fn inputs_keep_their_order_and_named_files_are_kept() {
    let folder = Folder::of_images(["b/2.png", "b/10.png", "b/2/1.png", "b/2-1.png", "b/20.png", "a/1.png"]);
    let matrix = folder.write("b/sizes.mat", "MATLAB 5.0 MAT-file");
    let inputs = Inputs::new([folder.join("b"), matrix.clone(), folder.join("a")]).unwrap();
    let expected = ["b/10.png", "b/2-1.png", "b/2.png", "b/2/1.png", "b/20.png", "b/sizes.mat", "a/1.png"]
        .map(|name| folder.join(name));
    assert_eq!((inputs.total(), inputs.collect::<Vec<_>>()), (7, expected.to_vec()));
    let listing = Listing::folder(folder.join("b")).unwrap();
    assert_eq!((&listing.images[..], listing.ignored), (&expected[..5], vec![matrix]));
}
