//! Where labelled images are, and how they are split and sized.

use std::path::PathBuf;

use clap::Args;
use tapetum::data::{DataBlock, GroupBy, Label, Resize, Size, Split};
use tapetum::progress::data_listener;

use super::values;

#[derive(Args)]
pub struct SourceFlags {
    /// Class folders, train and valid folders, a label table, idx files, an archive or URL of any of these, or
    /// one of mnist, fashion-mnist, cifar10, pets and imagenette
    #[arg(help_heading = None::<&str>)]
    pub data: PathBuf,
    /// Take each label from the first group of this pattern in the file's name
    #[arg(long, value_name = "RE", value_parser = Label::regex, help_heading = "Data")]
    label_regex: Option<Label>,
    /// Take each label from this column of the table
    #[arg(long, value_name = "NAME", conflicts_with = "label_regex", help_heading = "Data")]
    label_column: Option<String>,
    /// Where a table's files are, if not beside it
    #[arg(long, value_name = "DIR|ARCHIVE", help_heading = "Data")]
    images: Option<PathBuf>,
    /// Stop at an image or row that cannot be used, in place of leaving it out
    #[arg(long, help_heading = "Data")]
    strict: bool,
}

impl SourceFlags {
    pub fn block(&self) -> DataBlock {
        let block = DataBlock::images(&self.data).strict(self.strict).on_progress(data_listener());
        let block = self.label_regex.clone().into_iter().fold(block, DataBlock::label);
        let block = self.label_column.iter().map(Label::column).fold(block, DataBlock::label);
        self.images.iter().fold(block, DataBlock::images_in)
    }
}

#[derive(Args)]
pub struct TrainingDataFlags {
    #[command(flatten)]
    pub source: SourceFlags,
    /// Split each label at this character, so that an image can have several classes
    #[arg(long, value_name = "CHAR", help_heading = "Data")]
    pub label_separator: Option<char>,
    /// Keep together images that share this column's cell, their folder, or the first group of this pattern
    #[arg(long, value_name = "COLUMN|folder|RE", help_heading = "Data")]
    group_by: Option<GroupBy>,
    /// Train on the validation images too, and so report no accuracy
    #[arg(long, help_heading = "Data")]
    train_all: bool,
    /// The model's input size [default: from the weights and the images]
    #[arg(long, value_name = "PX|WxH", value_parser = values::size, help_heading = "Data")]
    pub size: Option<Size>,
    /// How images of another shape are brought to size [default: squish, or crop from scratch or with --arch and --epochs]
    #[arg(long, value_name = "crop|pad|squish", help_heading = "Data")]
    resize: Option<Resize>,
    /// Decides the split, the order, the augmentation and the initial weights
    #[arg(long, value_name = "N", default_value_t, help_heading = "Data")]
    pub seed: u64,
}

impl TrainingDataFlags {
    pub fn block(&self) -> DataBlock {
        let split = if self.train_all { Split::none() } else { Split::default() };
        let split = self.group_by.clone().into_iter().fold(split, Split::group_by);
        let block = self.source.block().split(split).seed(self.seed);
        let block = self.resize.into_iter().fold(block, DataBlock::resize);
        let block = self.label_separator.into_iter().fold(block, DataBlock::label_separator);
        self.size.into_iter().fold(block, DataBlock::size)
    }
}
