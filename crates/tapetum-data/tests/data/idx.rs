use tapetum_data::{Channels, DataBlock, Source, Targets};

use crate::support::{Folder, assert_refused, grey, gzip, labelled, mangled};

fn idx(dimensions: &[u32], values: impl Iterator<Item = u8>) -> Vec<u8> {
    let lengths = dimensions.iter().flat_map(|length| length.to_be_bytes());
    [0, 0, 8, dimensions.len() as u8].into_iter().chain(lengths).chain(values).collect()
}

/// Images 3 wide and 2 high, and labels that alternate.
pub fn pair(count: u8, first_level: u8) -> [Vec<u8>; 2] {
    [
        idx(&[count.into(), 2, 3], first_level..first_level + 6 * count),
        idx(&[count.into()], (0..count).map(|index| index % 2)),
    ]
}

#[test]
fn bytes_are_read_gzipped_or_not() {
    let [images, labels] = pair(3, 0);
    for source in [Source::idx(&images, &labels), Source::idx(&gzip(&images), &gzip(&labels))] {
        let source = source.unwrap().name_classes(["shirt", "bag"]).unwrap();
        assert_eq!(labelled(&source), ["0=shirt", "1=bag", "2=shirt"]);
        assert_eq!(source.items()[1].open().unwrap(), grey((3, 2), |x, y| (6 + 3 * y + x) as u8));
        assert_eq!(DataBlock::new(source).load().unwrap().classes().names(), ["shirt", "bag"]);
    }
}

#[test]
fn a_folder_validates_on_t10k_at_the_native_size() {
    let (folder, [train, train_labels], [valid, valid_labels]) = (Folder::new(), pair(4, 0), pair(2, 100));
    folder.write("train-images-idx3-ubyte.gz", gzip(&train));
    folder.write("train-labels-idx1-ubyte.gz", gzip(&train_labels));
    folder.write("train-images-idx3-ubyte", train);
    folder.write("train-labels-idx1-ubyte", train_labels);
    folder.write("t10k-images.idx3-ubyte", valid);
    folder.write("t10k-labels.idx1-ubyte", valid_labels);
    let data = folder.block().load().unwrap();
    assert_eq!((data.train.len(), data.preprocess().channels), (4, Channels::Grey));
    let batch = data.valid.unwrap().one_batch().unwrap();
    assert_eq!((batch.shape, batch.targets), ([2, 2, 3, 1], Targets::Single(vec![0, 1])));
    assert_eq!(batch.pixels, (100..112).collect::<Vec<u8>>());
}

#[test]
fn mismatched_files_are_refused() {
    let [images, labels] = pair(3, 0);
    assert_refused(Source::idx(&images, &pair(2, 0)[1]), "2 labels for 3 images");
    assert_refused(Source::idx(&labels, &images), "not an idx3 file");
    assert_refused(Source::idx(&images[..20], &labels), "holds 4");
    assert_refused(Source::idx(&gzip(&images)[..20], &labels), "gzip data is damaged");
    assert_refused(Source::idx(&idx(&[u32::MAX; 3], 0..9), &labels), "holds 9");
    assert_refused(Source::idx(&images, &labels).unwrap().name_classes(["only"]), "not a number below 1");
}

#[test]
fn mangled_files_give_every_item_or_an_error() {
    let [images, labels] = pair(5, 0);
    let bad_images = mangled(&images)
        .chain(mangled(&gzip(&images)).collect::<Vec<_>>())
        .map(|bad| Source::idx(&bad, &labels));
    for source in bad_images.chain(mangled(&labels).map(|bad| Source::idx(&images, &bad))).flatten() {
        assert_eq!(source.items().len(), 5);
    }
}
