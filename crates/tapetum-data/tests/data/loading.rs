use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use tapetum_data::{
    Augment, Batch, CacheBudget, Channels, DataBlock, Dataset, Error, FileLoader, Image, Policy, Preprocess,
    ProblemKind, Random, Resize, Result, Source, Split, Targets, Threads, Workers,
};

use crate::support::{Folder, assert_finding, assert_refused, batches, grey, in_memory, jpeg, names, scene};

/// JPEGs large enough to be decoded at a reduced scale, in two classes.
fn photos(count: u64) -> Folder {
    let folder = Folder::new();
    for number in 0..count {
        let size = (100 + 7 * number as usize, 160 - 3 * number as usize);
        folder.write(&format!("{}/{number}.jpg", number % 2), jpeg(&scene(number, size), 90, &[]));
    }
    folder
}

fn augmented(folder: &Folder) -> DataBlock {
    let augment = Augment::standard().min_scale(0.75).policy(Policy::Trivial).erase(0.5);
    folder.block().size((24, 16)).augment(augment).batch_size(4)
}

fn all_of(counts: &[usize]) -> DataBlock {
    DataBlock::new(in_memory(counts)).split(Split::none())
}

struct Backwards;

impl Workers for Backwards {
    fn run(&self, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        (0..tasks).rev().for_each(task);
    }
}

#[test]
fn batches_do_not_depend_on_the_workers() {
    let folder = photos(20);
    let run = |workers: Arc<dyn Workers>| {
        batches(&augmented(&folder).size(128).workers(workers).load().unwrap().train, 1)
    };
    let expected = run(Arc::new(Threads::new(1)));
    assert_eq!(run(Arc::new(Threads::new(4))), expected);
    assert_eq!(run(Arc::new(Backwards)), expected);
}

#[test]
fn batches_do_not_depend_on_the_cache() {
    let (folder, spill) = (photos(20), Folder::new());
    let run = |memory, disk, name| {
        let data =
            augmented(&folder).cache(CacheBudget { memory, disk, folder: spill.join(name) }).load().unwrap();
        let seen =
            (batches(&data.train, 0), batches(&data.valid.unwrap(), 0), batches(&data.train.plain(), 0));
        let usage = data.train.cache_usage();
        assert!(usage.memory <= memory && usage.disk <= disk);
        (seen, usage.disk > 0)
    };
    let (expected, _) = run(1 << 30, 0, "cache");
    assert_eq!(run(0, 0, "cache"), (expected.clone(), false));
    assert_eq!(run(9000, 9000, "cache"), (expected.clone(), true));
    spill.write("a file", "where a folder should be");
    assert_eq!(run(9000, 1 << 30, "a file"), (expected, false));
    assert_eq!(std::fs::read_dir(spill.join("cache")).unwrap().count(), 0);
}

#[test]
fn epochs_need_no_file_once_the_first_pass_has_filled_the_cache() {
    let (folder, spill) = (photos(20), Folder::new());
    let data = augmented(&folder)
        .cache(CacheBudget { memory: 9000, disk: 1 << 20, folder: spill.join("") })
        .load()
        .unwrap();
    drop(folder);
    assert_eq!((batches(&data.train, 0).len(), batches(&data.valid.unwrap(), 0).len()), (4, 1));
}

#[test]
fn validation_sees_exactly_what_prediction_will() {
    let folder = photos(20);
    for (resize, size) in [(Resize::Crop, 16), (Resize::Pad, 20), (Resize::Squish, 33), (Resize::Crop, 200)] {
        let valid = augmented(&folder).resize(resize).size(size).load().unwrap().valid.unwrap();
        let batch = valid.one_batch().unwrap();
        let files = batch.indices.iter().map(|&index| valid.item(index).path().unwrap());
        let predicted = FileLoader::new(files, *valid.preprocess()).batches().unwrap().next().unwrap();
        assert!((predicted.shape, predicted.pixels) == (batch.shape, batch.pixels), "{resize} to {size}");
    }
}

#[test]
fn an_epoch_can_start_at_any_batch() {
    let train = all_of(&[20, 23]).augment(Augment::standard()).size(150).batch_size(4).load().unwrap().train;
    let whole = batches(&train, 3);
    for first in [0, 1, 4, 9, 10, 11] {
        let rest = train.epoch_from(3, first);
        assert_eq!(rest.len(), 10_usize.saturating_sub(first));
        assert_eq!(rest.collect::<Result<Vec<Batch>>>().unwrap(), whole[first.min(10)..]);
    }
    assert_ne!(batches(&train, 4)[0].indices, whole[0].indices);
    assert_ne!(batches(&train.with_seed(1), 3)[0].indices, whole[0].indices);
    assert_eq!(train.one_batch().unwrap(), batches(&train, 0)[0]);
}

#[test]
fn pixels_labels_and_indices_stay_together() {
    let train = all_of(&[30, 35]).batch_size(8).load().unwrap().train;
    for batch in batches(&train, 0) {
        assert!(batch.images().zip(&batch.indices).all(|(image, &index)| image == scene(index as u64, 8)));
        assert_eq!(
            batch.targets,
            Targets::Single(batch.indices.iter().map(|&index| u32::from(index >= 30)).collect())
        );
    }
}

#[test]
fn only_training_drops_a_short_batch() {
    let train = all_of(&[30, 35]).load().unwrap().train;
    let lengths = |batches: Vec<Batch>| -> Vec<usize> { batches.iter().map(Batch::len).collect() };
    assert_eq!(lengths(batches(&train, 0)), [64]);
    assert_eq!(lengths(batches(&train.plain(), 0)), [64, 1]);
}

#[test]
fn fewer_items_than_a_batch_shrink_it() {
    let train = all_of(&[20, 20]).load().unwrap().train;
    assert_eq!((train.requested_batch_size(), train.batch_size(), train.batch_count()), (64, 40, 1));
    assert_eq!(batches(&train, 0)[0].shape, [40, 8, 8, 3]);
}

#[test]
fn a_damaged_file_is_named_and_left_out() {
    let folder = photos(21);
    let bytes = std::fs::read(folder.join("0/4.jpg")).unwrap();
    let cut = folder.write("0/4.jpg", &bytes[..bytes.len() * 6 / 10]);
    let data = augmented(&folder).load().unwrap();
    assert_finding(&data.problems, ProblemKind::Unreadable, &["0/4.jpg: JPEG ends early"]);
    let report = data.report();
    assert_eq!((report.train_items, report.valid_items, report.left_out), (16, 4, 1));
    assert!(![names(&data.train), names(&data.valid.unwrap())].concat().contains(&"0/4.jpg".to_owned()));
    assert_refused(folder.block().strict(true).load(), "4.jpg: JPEG ends early");
    assert_eq!(std::fs::read(cut).unwrap(), bytes[..bytes.len() * 6 / 10]);
}

#[test]
fn a_file_lost_during_training_is_an_error() {
    let folder = photos(10);
    let train = augmented(&folder).cache(CacheBudget::none()).load().unwrap().train;
    std::fs::remove_dir_all(folder.join("1")).unwrap();
    assert_refused(train.epoch(0).collect::<Result<Vec<Batch>>>(), "check the path");
}

#[test]
fn balanced_sampling_evens_out_a_hundred_to_one() {
    let train =
        all_of(&[200, 2]).augment(Augment::standard()).balanced(true).batch_size(202).load().unwrap().train;
    let batch = train.one_batch().unwrap();
    let (rare, common): (Vec<usize>, Vec<usize>) = batch.indices.iter().partition(|&&index| index >= 200);
    assert_eq!((rare.len(), common.into_iter().collect::<HashSet<_>>().len()), (101, 101));
    assert!(batch.images().map(Image::into_pixels).collect::<HashSet<_>>().len() > 195);
}

#[test]
fn stray_images_in_classes_of_their_own_do_not_crowd_out_the_rest() {
    let train = all_of(&[1000, 1, 1]).balanced(true).batch_size(1002).load().unwrap().train;
    let indices = train.one_batch().unwrap().indices;
    assert_eq!(indices.iter().filter(|&&index| index < 1000).count(), 1002 * 1000 / 1200);
}

#[test]
fn statistics_are_exact() {
    let image = |pixel: [u8; 3]| Image::from_pixels((7, 5), Channels::Rgb, pixel.repeat(35)).unwrap();
    let block = DataBlock::new(Source::memory([(image([0, 51, 255]), 0), (image([255, 153, 255]), 1)]))
        .split(Split::none());
    let statistics = block.load().unwrap().train.statistics().unwrap();
    assert_eq!((statistics.mean, statistics.deviation), (vec![0.5, 0.4, 1.0], vec![0.5, 0.2, 0.0]));
}

struct Shades(Arc<AtomicUsize>);

impl Dataset for Shades {
    fn len(&self) -> usize {
        11
    }

    fn image(&self, index: usize) -> Result<Image> {
        self.0.fetch_add(1, Ordering::Relaxed);
        if index == 10 {
            Err(Error::Other("the scanner is offline".into()))
        } else {
            Ok(grey(9, |_, _| 20 * index as u8))
        }
    }

    fn label(&self, index: usize) -> String {
        (index % 2).to_string()
    }
}

#[test]
fn a_users_dataset_is_read_once_and_their_transform_runs_in_training_only() {
    let reads = Arc::new(AtomicUsize::new(0));
    let block =
        DataBlock::new(Source::dataset(Shades(Arc::clone(&reads)))).size(4).split(Split::indices([9]));
    let data =
        block.transform(|image: &mut Image, _: &mut Random| image.pixels_mut().fill(1)).load().unwrap();
    assert_finding(&data.problems, ProblemKind::Unreadable, &["10: the scanner is offline"]);
    assert!(data.train.is_augmented() && !data.train.plain().is_augmented());
    assert_eq!(data.train.one_batch().unwrap().pixels, [1; 9 * 48]);
    assert_eq!(data.valid.unwrap().one_batch().unwrap().pixels, [180; 48]);
    assert_eq!(reads.load(Ordering::Relaxed), 11);
}

#[test]
fn a_transform_that_resizes_is_refused() {
    let shrink = |image: &mut Image, _: &mut Random| *image = image.resize(2).into_owned();
    assert_refused(all_of(&[2, 2]).transform(shrink).load().unwrap().train.one_batch(), "must keep size");
}

#[test]
#[should_panic(expected = "a bug in the transform")]
fn a_panic_in_the_background_reaches_the_reader() {
    let broken = |_: &mut Image, _: &mut Random| panic!("a bug in the transform");
    all_of(&[2, 2]).transform(broken).load().unwrap().train.epoch(0).count();
}

#[test]
fn dropping_an_epoch_stops_its_work() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&calls);
    let count = move |_: &mut Image, _: &mut Random| _ = counter.fetch_add(1, Ordering::Relaxed);
    let train = all_of(&[20, 20]).size(600).batch_size(1).transform(count).load().unwrap().train;
    assert!(train.epoch(0).next().is_some());
    assert!(calls.load(Ordering::Relaxed) <= 3);
}

#[test]
fn each_file_to_predict_gets_its_own_row_or_error() {
    let folder = Folder::of_images(["1.png", "2.png", "10.png"]);
    let files = ["1.png", "gone.png", "2.png", "10.png", "notes.png"].map(|name| folder.join(name));
    folder.write("notes.png", "text");
    let batches: Vec<_> =
        FileLoader::new(&files, Preprocess::new(16)).batch_size(4).batches().unwrap().collect();
    let rows: Vec<_> = batches
        .iter()
        .flat_map(|batch| &batch.files)
        .map(|(path, row)| (path, row.as_ref().ok().copied()))
        .collect();
    assert_eq!(rows, files.iter().zip([Some(0), None, Some(1), Some(2), None]).collect::<Vec<_>>());
    assert_eq!(batches[0].pixels, [0, 1, 2].map(|seed| scene(seed, 16).into_pixels()).concat());
    assert_eq!((batches[0].shape[0], batches[1].shape[0]), (3, 0));
}

#[test]
fn evaluation_leaves_out_what_the_model_trained_on() {
    let folder = Folder::of_classes(&["a", "b"], 10);
    let data = folder.block().classes(["b", "a"]).load().unwrap();
    folder.write("c/new.png", scene(99, 8).to_png());
    let evaluate = |seen: HashSet<u64>| folder.block().evaluation(data.preprocess(), data.classes(), &seen);
    let evaluation = evaluate(data.train.hashes().collect()).unwrap();
    let valid = data.valid.as_ref().unwrap();
    assert_eq!((evaluation.trained_on, batches(&evaluation.loader, 0)), (16, batches(valid, 0)));
    assert_finding(&evaluation.problems, ProblemKind::UnknownClass, &["c/new.png"]);
    assert_refused(evaluate(data.train.hashes().chain(valid.hashes()).collect()), "trained on all 20");
}

#[test]
fn reading_reports_its_progress() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let listener = Arc::clone(&heard);
    let block = all_of(&[20, 20]).workers(Arc::new(Threads::new(1)));
    block
        .on_progress(move |progress| listener.lock().unwrap().push((progress.done, progress.total)))
        .load()
        .unwrap();
    assert_eq!(heard.lock().unwrap().last(), Some(&(40, Some(40))));
}

#[test]
fn bad_settings_are_refused() {
    let block = || all_of(&[20, 20]);
    assert_refused(block().batch_size(0).load(), "batch size of 1 or more");
    assert_refused(block().size(0).load(), "sides from 1 to 8192");
    assert_refused(block().size(8192).load(), "batch size of 21 or less");
    assert_refused(block().augment(Augment::standard().min_scale(75.0)).load(), "min_scale cannot be 75");
    assert_refused(block().label_separator(' ').load(), "already labelled");
    assert_refused(all_of(&[]).load(), "no labelled images");
}

#[test]
fn a_dry_run_traces_every_step_and_names_the_one_that_fails() {
    let folder = photos(10);
    let block = augmented(&folder).split(Split::last(0.2));
    let trace = block.dry_run().unwrap().to_string();
    for line in
        ["split      8 of them train", "decode     Image(100x160, Rgb)", "batch      [4, 16, 24, 3] bytes"]
    {
        assert!(trace.contains(line), "{trace}");
    }
    assert_refused(block.clone().size(0).dry_run(), "step \"preprocess\" failed");
    for (name, step) in [("0/2.jpg", "batch"), ("0/0.jpg", "decode")] {
        let path = folder.write(name, "");
        assert_refused(
            block.dry_run(),
            &format!("step {step:?} failed: {}", path.parent().unwrap().display()),
        );
        assert_refused(block.dry_run(), &format!("{}: the file is empty", &name[2..]));
    }
}
