//! `tapetum predict`.

use std::fs;
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use clap::Args;
use tapetum::data::{Fetcher, FileIndex, Inputs};
use tapetum::progress::{Bar, data_listener, note};
use tapetum::{Classifier, CsvWriter, Error, PredictOptions, Prediction, PredictionWriter, Result};

use crate::flags::{DeviceFlags, values};
use crate::output::{self, Format, STANDARD_OUTPUT, one_line};

/// A heat map's name takes this many letters of its image's, which leaves it within every file system's limit.
const MOST_LETTERS: usize = 60;

#[derive(Args)]
pub struct Predict {
    /// A run folder, or its model.safetensors
    model: PathBuf,
    /// Image files, and folders or archives of them; `-` reads the paths of images from stdin, one on each line
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Write the results to this file, not to stdout
    #[arg(long, value_name = "FILE.csv")]
    out: Option<PathBuf>,
    /// Replace that file even if it does not hold earlier predictions, and heat maps of the same names
    #[arg(long)]
    overwrite: bool,
    /// Follow the header, ids and order of this sample submission
    #[arg(long, value_name = "SAMPLE.csv", conflicts_with_all = ["json", "top_k", "threshold", "embeddings", "heat_maps"])]
    submission: Option<PathBuf>,
    /// Also list the K likeliest classes
    #[arg(long, value_name = "K", value_parser = values::count)]
    top_k: Option<NonZero<usize>>,
    /// Average over crops and mirror images, which takes 5 to 8 passes
    #[arg(long)]
    tta: bool,
    /// Mark answers whose confidence is under P as abstained
    #[arg(long, value_name = "P", value_parser = values::probability)]
    threshold: Option<f32>,
    /// Also give the features that the last layer takes
    #[arg(long)]
    embeddings: bool,
    /// Save a picture of where the model looked in each image, in this folder
    #[arg(long, value_name = "DIR")]
    heat_maps: Option<PathBuf>,
    /// Images in a batch
    #[arg(long, value_name = "N", default_value = "64", value_parser = values::count)]
    batch_size: NonZero<usize>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    device: DeviceFlags,
}

impl Predict {
    pub fn run(self) -> Result<()> {
        self.check_destinations()?;
        self.device.start()?;
        let classifier = Classifier::load(&self.model)?.with_options(PredictOptions {
            top_k: self.top_k.map_or(0, NonZero::get),
            tta: self.tta,
            threshold: self.threshold,
            embeddings: self.embeddings,
            heat_maps: self.heat_maps.is_some(),
        })?;
        let files = Files::find(&self.inputs)?;
        match &self.submission {
            Some(sample) => self.submit(&classifier, sample, files),
            None => self.label(&classifier, files),
        }
    }

    fn submit(&self, classifier: &Classifier, sample: &Path, files: Files) -> Result<()> {
        let images = FileIndex::new(files.paths.collect(), &files.first);
        files.interruption.check()?;
        let submission = classifier.submission(sample, &images, self.batch_size.get())?;
        let mut table = CsvWriter::new(output::open(self.out.as_deref())?);
        submission.write(&mut table).and_then(|()| table.flush()).map_err(Error::io(self.destination()))
    }

    fn label(&self, classifier: &Classifier, files: Files) -> Result<()> {
        let outcomes = classifier.predict_files(files.paths, self.batch_size.get())?;
        if let Some(folder) = &self.heat_maps {
            fs::create_dir_all(folder).map_err(Error::io(folder))?;
        }
        // Earlier predictions give way only to finished ones, so that a slip or a stop loses nothing.
        let earlier =
            self.out.as_ref().and_then(|path| path.canonicalize().ok()).filter(|path| path.is_file());
        let draft = earlier.as_ref().map(|path| {
            let mut name = path.clone().into_os_string();
            name.push(format!(".{}.part", std::process::id()));
            PathBuf::from(name)
        });
        let output = output::open(draft.as_deref().or(self.out.as_deref()))?;
        let failed_write = Error::io(self.destination());
        let start = if self.format.json { PredictionWriter::json } else { PredictionWriter::csv };
        let mut writer = start(output, classifier).map_err(&failed_write)?;
        // Rows on the terminal are progress enough, and a bar would tear them.
        let shows_rows = self.out.is_none() && io::stdout().is_terminal();
        let mut bar = (!shows_rows).then(|| Bar::new("predicting", "images", files.total));
        let (mut failures, mut rows) = (Failures::default(), 0);
        for outcome in outcomes {
            let (path, answer) = outcome?;
            rows += 1;
            let heat_map = self.save_heat_map(rows, &path, answer.as_ref().ok())?;
            writer.add(&path, &answer, heat_map.as_deref()).map_err(&failed_write)?;
            if rows % self.batch_size == 0 {
                writer.flush().map_err(&failed_write)?;
            }
            answer.err().iter().for_each(|error| failures.add(one_line(error)));
            bar.iter_mut().for_each(|bar| bar.reach(rows as u64));
        }
        drop(bar);
        files.interruption.check()?;
        writer.finish().map_err(&failed_write)?;
        if let Some((draft, earlier)) = draft.zip(earlier) {
            if rows > failures.count {
                fs::rename(draft, earlier).map_err(failed_write)?;
            } else {
                fs::remove_file(draft).map_err(failed_write)?;
                note(format_args!(
                    "no image was predicted, so {} is as it was",
                    self.destination().display()
                ));
            }
        }
        failures.report(rows)
    }

    /// The row's number keeps apart images of one name in different folders.
    fn save_heat_map(
        &self,
        row: usize,
        image: &Path,
        answer: Option<&Prediction>,
    ) -> Result<Option<PathBuf>> {
        let Some((folder, map)) =
            self.heat_maps.as_ref().zip(answer.and_then(|found| found.heat_map.as_ref()))
        else {
            return Ok(None);
        };
        let name: String =
            image.file_stem().unwrap_or_default().to_string_lossy().chars().take(MOST_LETTERS).collect();
        let path = folder.join(format!("{row:06}-{name}.png"));
        map.overlay().save_png(&path)?;
        Ok(Some(path))
    }

    fn check_destinations(&self) -> Result<()> {
        let refusal =
            |path: &Path, message: &str| Err(Error::File { path: path.into(), message: message.into() });
        if let Some(folder) = &self.heat_maps {
            // Folders are read while the heat maps are written, which would then be predicted in their turn.
            if self.inputs.iter().any(|input| lies_in(folder, input)) {
                return refusal(folder, "it lies in a folder that is to be predicted; give one outside");
            }
            if !self.overwrite && folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
                return refusal(
                    folder,
                    "the folder is not empty; give another, or allow writing in it (--overwrite)",
                );
            }
        }
        match &self.out {
            Some(path) if !self.overwrite => output::check_replaceable(path, PredictionWriter::wrote),
            _ => Ok(()),
        }
    }

    fn destination(&self) -> &Path {
        self.out.as_deref().unwrap_or(STANDARD_OUTPUT.as_ref())
    }
}

/// Whether `path`, which need not exist yet, is `folder` or below it.
fn lies_in(path: &Path, folder: &Path) -> bool {
    let existing = Path::new(".").join(path).ancestors().find_map(|part| part.canonicalize().ok());
    existing.zip(folder.canonicalize().ok()).is_some_and(|(path, folder)| path.starts_with(folder))
}

/// The images that the arguments name.
struct Files {
    paths: Box<dyn Iterator<Item = PathBuf> + Send>,
    /// Unknown if some come from stdin.
    total: Option<u64>,
    /// The first argument, unpacked. A sample submission's paths count from it.
    first: PathBuf,
    interruption: Interruption,
}

impl Files {
    fn find(arguments: &[PathBuf]) -> Result<Self> {
        let fetcher = Fetcher::default().on_progress(data_listener());
        let (mut total, mut first, interruption) = (Some(0), None, Interruption::default());
        let mut parts: Vec<Box<dyn Iterator<Item = PathBuf> + Send>> = Vec::new();
        for argument in arguments {
            if argument.as_os_str() == "-" {
                parts.push(Box::new(interruption.clone().standard_input()));
                total = None;
                continue;
            }
            let unpacked = if argument.is_file() { fetcher.fetch(argument)? } else { argument.clone() };
            let inputs = Inputs::new([&unpacked])?;
            total = total.map(|total| total + inputs.total() as u64);
            first.get_or_insert(unpacked);
            parts.push(Box::new(inputs));
        }
        Ok(Self {
            paths: Box::new(parts.into_iter().flatten()),
            total,
            first: first.unwrap_or_default(),
            interruption,
        })
    }
}

/// Why stdin, which is read in the background, ended early. That must not pass for its end.
#[derive(Clone, Default)]
struct Interruption(Arc<OnceLock<String>>);

impl Interruption {
    fn standard_input(self) -> impl Iterator<Item = PathBuf> + Send {
        let lines = BufReader::new(io::stdin()).split(b'\n');
        let lines = lines.map_while(move |line| line.map_err(|cause| self.0.set(cause.to_string())).ok());
        let paths = lines.map(|line| PathBuf::from(String::from_utf8_lossy(&line).trim_end_matches('\r')));
        paths.filter(|path| !path.as_os_str().is_empty())
    }

    fn check(&self) -> Result<()> {
        let Some(cause) = self.0.get() else { return Ok(()) };
        Err(Error::File {
            path: "standard input".into(),
            message: format!("{cause}; give it one path on each line"),
        })
    }
}

/// The files that could not be read. Each has its row, so only the first few are kept to be named again.
#[derive(Default)]
struct Failures {
    count: usize,
    first: Vec<String>,
}

impl Failures {
    const NAMED: usize = 20;

    fn add(&mut self, message: String) {
        self.count += 1;
        self.first.extend((self.count <= Self::NAMED).then_some(message));
    }

    fn report(self, total: usize) -> Result<()> {
        let message = match &self.first[..] {
            [] => return Ok(()),
            [only] => only.clone(),
            several => {
                several.iter().for_each(note);
                format!("{} of {total} files could not be read; the row of each gives the cause", self.count)
            }
        };
        Err(Error::Other(message.into()))
    }
}
