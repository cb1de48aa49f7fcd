use std::collections::BTreeSet;

use tapetum_data::{DataBlock, DataLoaders, GroupBy, Item, ProblemKind, Result, Source, Split};

use crate::support::{Folder, assert_finding, assert_refused, in_memory, names, scene};

fn load(counts: &[usize], split: Split) -> Result<DataLoaders> {
    DataBlock::new(in_memory(counts)).split(split).load()
}

fn valid(counts: &[usize], split: Split) -> Vec<usize> {
    load(counts, split).unwrap().valid.unwrap().indices().to_vec()
}

fn number(item: &Item) -> usize {
    item.name().parse().unwrap()
}

#[test]
fn a_random_split_is_stratified_and_rounds_down() {
    let report = load(&[100, 52, 11], Split::random(0.2)).unwrap().report();
    assert_eq!((report.valid_counts, report.train_counts), (vec![20, 10, 2], vec![80, 42, 9]));
    assert_eq!(valid(&[50, 50], Split::random(0.29).unstratified()).len(), 29);
}

#[test]
fn the_seed_alone_fixes_the_split() {
    let seeded = |seed| valid(&[10, 10], Split::random(0.2).seed(seed));
    assert_ne!(seeded(1), seeded(2));
    let block = DataBlock::new(in_memory(&[10, 10])).seed(2);
    assert_eq!(block.clone().load().unwrap().valid.unwrap().indices(), seeded(2));
    assert_eq!(block.split(Split::random(0.2).seed(1)).load().unwrap().valid.unwrap().indices(), seeded(1));
}

#[test]
fn every_class_stays_in_training() {
    for seed in 0..20 {
        for split in
            [Split::random(0.8), Split::random(0.8).unstratified(), Split::k_fold(2, 0), Split::k_fold(2, 1)]
        {
            assert!(!load(&[1, 2, 9], split.seed(seed)).unwrap().train.class_counts().contains(&0));
        }
    }
}

#[test]
fn a_small_class_is_still_validated() {
    assert_eq!(load(&[204, 2], Split::random(0.2)).unwrap().report().valid_counts, [40, 1]);
}

#[test]
fn every_label_of_multi_label_data_stays_in_training() {
    let labels = |index: u64| vec!["common".to_owned(), format!("pair {}", index / 2)];
    let source = Source::memory_multi_label((0..20).map(|index| (scene(index, 8), labels(index))));
    let data = DataBlock::new(source).split(Split::random(0.9)).load().unwrap();
    assert_eq!(data.train.class_counts(), [10, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]);
}

#[test]
fn losing_an_image_moves_hardly_any_other() {
    let valid_names = |source| -> BTreeSet<String> {
        names(&DataBlock::new(source).load().unwrap().valid.unwrap()).into_iter().collect()
    };
    let all = valid_names(in_memory(&[50, 50]));
    let fewer = valid_names(in_memory(&[50, 50]).filter(|item| number(item) != 3));
    assert!(all.symmetric_difference(&fewer).count() <= 3);
}

#[test]
fn folds_partition_the_images_evenly() {
    let folds: Vec<Vec<usize>> = (0..5).map(|fold| valid(&[20, 15], Split::k_fold(5, fold))).collect();
    assert!(
        folds.iter().all(|fold| fold.len() == 7 && fold.iter().filter(|&&index| index < 20).count() == 4)
    );
    assert_eq!(folds.concat().into_iter().collect::<BTreeSet<_>>(), (0..35).collect());
}

#[test]
fn groups_stay_whole() {
    let patients = GroupBy::with(|item| (number(item) % 20).to_string());
    for split in [Split::random(0.2), Split::k_fold(5, 3)] {
        let valid = valid(&[60, 40], split.group_by(patients.clone()));
        let groups: BTreeSet<usize> = valid.iter().map(|index| index % 20).collect();
        assert_eq!((valid.len(), groups.len()), (20, 4));
    }
    assert_refused(load(&[60, 40], Split::last(0.1).group_by(patients)), "of the same group");
}

#[test]
fn groups_come_from_a_folder_a_pattern_or_a_column() {
    let files: Vec<String> =
        (0..16).map(|index| format!("{}/clip{}/{index}.png", index % 2, index % 4)).collect();
    let folder = Folder::of_images(&files);
    let rows: String = files.iter().map(|file| format!("{file},{},{}\n", &file[..1], &file[2..7])).collect();
    let block = DataBlock::images(folder.write("labels.csv", format!("file,label,clip\n{rows}")));
    for rule in ["folder", r"/(clip\d)/", "clip"] {
        let data = block.clone().split(Split::random(0.5).group_by(rule.parse().unwrap())).load().unwrap();
        let valid = names(&data.valid.unwrap());
        assert_eq!(
            (valid.len(), valid.iter().map(|name| &name[..7]).collect::<BTreeSet<_>>().len()),
            (8, 2),
            "{rule}"
        );
    }
    assert_refused(
        block.split(Split::default().group_by(GroupBy::regex("(take)").unwrap())).load(),
        "does not match",
    );
}

#[test]
fn fixed_splitters_choose_what_they_say() {
    let folder = Folder::new();
    let listed = Split::file(folder.write("valid.txt", "8\r\n9\r\n")).unwrap();
    let mask = Split::mask((0..10).map(|index| index > 7));
    for split in
        [Split::last(0.25), Split::indices([9, 8]), mask, Split::with(|item| number(item) > 7), listed]
    {
        assert_eq!(valid(&[5, 5], split), [8, 9]);
    }
}

#[test]
fn subsets_leave_the_rest_unused() {
    let report = load(&[50, 50], Split::random_subsets(0.3, 0.1)).unwrap().report();
    assert_eq!((report.train_counts, report.valid_counts, report.left_out), (vec![15, 15], vec![5, 5], 0));
}

#[test]
fn the_grandparent_splitter_counts_what_it_misses() {
    let folder = Folder::of_classes(&["fit/a", "fit/b", "score/a", "spare/a"], 1);
    let data = folder
        .block()
        .label(tapetum_data::Label::parent_folder())
        .split(Split::grandparent("fit", "score"))
        .load()
        .unwrap();
    assert_eq!(names(&data.valid.unwrap()), ["score/a/0.png"]);
    assert_finding(&data.problems, ProblemKind::Unassigned, &["spare/a/0.png"]);
}

#[test]
fn training_on_everything_still_spares_the_test_set() {
    let source = in_memory(&[4, 4]).with_valid(in_memory(&[1, 1])).with_test(in_memory(&[2, 1]));
    let data = DataBlock::new(source).split(Split::none()).load().unwrap();
    assert_eq!((data.train.len(), data.valid.is_none(), data.test.unwrap().len()), (10, true, 3));
}

#[test]
fn a_tuning_set_comes_out_of_training() {
    let train = load(&[50, 50], Split::default()).unwrap().train;
    let (rest, tuning) = train.hold_out(0.25).unwrap();
    assert_eq!((rest.class_counts(), tuning.class_counts()), (vec![30, 30], vec![10, 10]));
    assert!(
        tuning
            .indices()
            .iter()
            .all(|index| train.indices().contains(index) && !rest.indices().contains(index))
    );
}

#[test]
fn impossible_splits_are_refused() {
    let refused = [
        (Split::random(1.0), "between 0 and 1"),
        (Split::random(f64::NAN), "between 0 and 1"),
        (Split::random_subsets(0.8, 0.3), "exceed 1"),
        (Split::k_fold(5, 5), "no fold 5"),
        (Split::last(0.05), "no image to validate on"),
        (Split::last(0.5), "one class"),
        (Split::indices([10]), "past the 10 images"),
        (Split::mask([true]), "1 marks for 10"),
    ];
    for (split, message) in refused {
        assert_refused(load(&[5, 5], split), message);
    }
}
