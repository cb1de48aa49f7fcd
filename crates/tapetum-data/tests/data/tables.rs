use tapetum_data::{
    DataBlock, Label, ProblemKind, Result, Set, Source, SourceOptions, Split, Table, Targets,
};

use crate::support::{Folder, assert_finding, assert_refused, labelled, mangled, names, of_kind};

const CLEAN: &str = "file,label,is_valid\nimg/007.png,NA,0\nimg/010.png,chat é,0\nimg/011.png,NA,1\n";

fn folder() -> Folder {
    Folder::of_images(["img/007.png", "img/010.png", "img/011.png"])
}

fn open(folder: &Folder, table: impl AsRef<[u8]>) -> Result<Source> {
    Source::open(folder.write("labels.csv", table))
}

#[test]
fn spreadsheet_forms_read_like_the_clean_table() {
    let utf16 = |text: String| -> Vec<u8> {
        format!("\u{FEFF}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
    };
    let forms = [
        CLEAN.to_owned(),
        format!("\u{FEFF}{CLEAN}"),
        CLEAN.replace(',', ";"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n,,\n\n"),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace(',', " , "),
        CLEAN.replace(' ', "\u{A0}"),
        CLEAN.replace('/', "\\"),
        CLEAN.replace("img/", "./img/"),
        CLEAN.replace("img/", ""),
        CLEAN.replace(".png", ""),
        CLEAN.replace("img/", "").replace(".png", "").replace("file", "id"),
        CLEAN.replace("file,label,is_valid", "File Name,CLASS,Is Valid"),
        CLEAN.replace("label", "breed"),
        CLEAN.replace(",0", ",False").replace(",1", ",TRUE"),
        CLEAN.replace(",0", ",no").replace(",1", ",yes"),
        CLEAN.replace("is_valid", "split").replace(",0", ",train").replace(",1", ",val"),
        format!("Pets, spring survey\n\n{CLEAN}"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        CLEAN.lines().zip(["", "0", "1", "2"]).map(|(line, index)| format!("{index},{line}\n")).collect(),
    ];
    let folder = folder();
    for form in forms.map(String::into_bytes).into_iter().chain([utf16(CLEAN.replace(',', "\t"))]) {
        let context = String::from_utf8_lossy(&form);
        let source = open(&folder, &form).unwrap_or_else(|error| panic!("{context}: {error}"));
        let rows: Vec<_> = source
            .items()
            .iter()
            .map(|item| (item.path().unwrap().to_owned(), &*item.labels()[0], item.given_set().unwrap()))
            .collect();
        let expected = [("007", "NA", Set::Train), ("010", "chat é", Set::Train), ("011", "NA", Set::Valid)];
        assert_eq!(
            rows,
            expected.map(|(id, label, set)| (folder.join(&format!("img/{id}.png")), label, set)),
            "{context}"
        );
    }
}

#[test]
fn a_table_of_two_columns_needs_no_known_header() {
    let folder = folder();
    for header in ["", "bild,rasse\n"] {
        let source = open(&folder, format!("{header}007,photo\n010,class\n")).unwrap();
        assert_eq!(labelled(&source), ["img/007.png=photo", "img/010.png=class"]);
    }
}

#[test]
fn missing_files_are_listed_with_their_lines() {
    let table = format!("{CLEAN}\nimg/gone.png,NA,0\n12,NA,0\n");
    for table in [table.replace('\n', "\r\n"), table] {
        let folder = folder();
        let block = DataBlock::images(folder.write("labels.csv", table));
        let missing = of_kind(&block.clone().check().unwrap().problems, ProblemKind::MissingFile);
        assert!(
            missing.len() == 2 && missing[0].contains("line 6: there is no image \"img/gone.png\""),
            "{missing:?}"
        );
        assert!(missing[1].contains("line 7"));
        assert_refused(block.strict(true).load(), "and 1 more");
    }
}

#[test]
fn an_id_that_fits_two_files_is_not_guessed() {
    let folder = Folder::of_images(["1.png", "1.jpg", "2.png", "3.png"]);
    let block =
        DataBlock::images(folder.write("labels.csv", "id,label\n1,a\n2,a\n3,b\n")).split(Split::none());
    assert_finding(&block.check().unwrap().problems, ProblemKind::MissingFile, &["1.jpg", "1.png"]);
}

#[test]
fn unclear_tables_are_refused() {
    let folder = folder();
    assert_refused(open(&folder, CLEAN.replace(",1\n", ",maybe\n")), "line 4: is_valid is \"maybe\"");
    assert_refused(open(&folder, "file,colour,breed\n007,red,pug\n"), "no \"label\" column");
    assert_refused(open(&folder, "file,label,Label\n007,red,pug\n"), "two columns");
    assert_refused(open(&folder, "file,label\n007,terrier, cairn\n"), "line 2: more cells");
    assert_refused(open(&folder, b"file,label\n007,caf\xE9\n"), "not UTF-8");
    assert_refused(open(&folder, "file,label\n"), "no rows");
    assert_refused(open(&folder, "file,label\nx.png,a\n"), "none of its files");
    assert_refused(open(&folder, ""), "two cells");
    assert_refused(
        open(&folder, "file,label\n007,\"pug\n010,cat\n011,cat\n"),
        "line 2: a quote is never closed",
    );
    assert_refused(open(&folder, "file,label\n007,\"pug\n010,\"cat\n011,cat\n"), "line 2: a cell runs over");
}

#[test]
fn the_label_column_and_images_folder_can_be_given() {
    let (images, elsewhere) = (folder(), Folder::new());
    let table = elsewhere.write("labels.csv", "file,colour,breed\n007,red,pug\n");
    let options = SourceOptions::default().label(Label::column("Breed")).images_in(images.join("img"));
    assert_eq!(labelled(&Source::open_with(table, &options).unwrap()), ["007.png=pug"]);
}

#[test]
fn a_competition_folder_is_read_through_its_table() {
    let folder = Folder::of_images(["train/1.png", "train/2.png", "test/1.png", "test/2.png"]);
    folder.write("trainLabels.csv", "id,label\n2,cat\n1,dog\n");
    folder.write("sampleSubmission.csv", "id,label\n1,cat\n2,cat\n");
    let source = Source::open(folder.path()).unwrap();
    assert_eq!(labelled(&source), ["2.png=cat", "1.png=dog"]);
    assert_eq!(source.items()[0].path().unwrap(), folder.join("train/2.png"));
}

#[test]
fn a_table_beside_class_folders_does_not_relabel_them() {
    let folder = Folder::of_classes(&["cat", "dog"], 1);
    folder.write("credits.csv", "file,photographer\ncat/0.png,Ann\ndog/0.png,Bo\n");
    assert_eq!(labelled(&Source::open(folder.path()).unwrap()), ["cat/0.png=cat", "dog/0.png=dog"]);
}

#[test]
fn a_label_table_outranks_folders_only_if_it_names_their_files() {
    let folder = Folder::of_classes(&["monday", "tuesday"], 1);
    let labels_with = |table| {
        folder.write("labels.csv", table);
        labelled(&Source::open(folder.path()).unwrap())
    };
    assert_eq!(labels_with("file,label\nmonday/0.png,fox\n"), ["monday/0.png=fox"]);
    assert_eq!(
        labels_with("id,label\n1,monday\n2,tuesday\n"),
        ["monday/0.png=monday", "tuesday/0.png=tuesday"]
    );
}

#[test]
fn accents_match_however_they_are_encoded() {
    let folder = Folder::of_images(["e\u{301}te\u{301}.png", "2.png"]);
    let source = open(&folder, "file,label\nÉté,caf\u{E9}\n2,cafe\u{301}\n").unwrap();
    assert_eq!(source.items().iter().map(|item| &item.labels()[0]).collect::<Vec<_>>(), ["café", "café"]);
}

#[test]
fn labels_that_are_nearly_the_same_are_reported() {
    for [first, second] in [["Great Dane", "great_dane"], ["1", "1.0"]] {
        let folder = folder();
        let table = folder.write("labels.csv", format!("file,label\n007,{first}\n010,{second}\n011,pug\n"));
        let problems = DataBlock::images(table).split(Split::none()).check().unwrap().problems;
        assert_finding(&problems, ProblemKind::SimilarClasses, &[first, second]);
    }
}

#[test]
fn a_failed_formula_is_no_class() {
    let folder = folder();
    let table = folder.write("labels.csv", "file,label\n007,#1\n010,#N/A\n011,N/A\n");
    let report = DataBlock::images(table).split(Split::none()).check().unwrap();
    assert_eq!(report.classes.names(), ["#1", "N/A"]);
    assert_finding(&report.problems, ProblemKind::Unlabelled, &["010.png", "#N/A"]);
}

#[test]
fn a_separator_makes_multi_label_targets() {
    let folder = folder();
    let table = folder.write("labels.csv", "file,tags\n007,sky; sea;sky\n010,\n011,sea\n");
    let data = DataBlock::images(table).label_separator(';').split(Split::none()).load().unwrap();
    assert!(data.is_multi_label());
    assert_eq!(data.classes().names(), ["sea", "sky"]);
    assert_eq!(data.train.targets(), Targets::Multiple(vec![1, 1, 0, 0, 1, 0]));
}

#[test]
fn columns_can_split() {
    let folder = folder();
    let block = DataBlock::images(
        folder.write("labels.csv", "file,label,fold,held\n007,a,0,no\n010,b,1,no\n011,a,2,yes\n"),
    );
    for split in [Split::column("held"), Split::column_equals("Fold", "2")] {
        assert_eq!(names(&block.clone().split(split).load().unwrap().valid.unwrap()), ["img/011.png"]);
    }
    assert_refused(block.clone().split(Split::column("fold")).load(), "write 1 or 0");
    assert_refused(block.split(Split::column("site")).load(), "no column \"site\"");
}

#[test]
fn a_sample_submission_keeps_its_header_and_ids() {
    let folder = Folder::new();
    let table = Table::read(folder.write("sample.csv", "\u{FEFF}Id;Category\r\n010;x\r\n2;x\r\n")).unwrap();
    assert_eq!(table.header.cells, ["Id", "Category"]);
    assert_eq!(table.rows.iter().map(|row| row.cell(0)).collect::<Vec<_>>(), ["010", "2"]);
}

#[test]
fn mangled_tables_give_real_files_or_one_line() {
    let folder = folder();
    for table in
        mangled(CLEAN.as_bytes()).chain(mangled(b"\"id\";\"label\"\r\n\"007\";\"a\"\r\n\"010\";\"b\"\r\n"))
    {
        match open(&folder, table) {
            Ok(source) => assert!(source.items().iter().all(|item| item.path().unwrap().is_file())),
            Err(error) => assert!(!error.to_string().contains('\n'), "{error}"),
        }
    }
}
