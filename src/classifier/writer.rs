//! Predictions as CSV or JSON.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;

use super::{Classifier, Prediction};
use crate::{CsvWriter, Result, data};

const FIRST_COLUMNS: [&str; 3] = ["path", "label", "confidence"];
const ABSTAINED: &str = "abstained";
const HEAT_MAP: &str = "heat_map";

/// These have a number after them.
const TOP: &str = "top_";
const PROBABILITY: &str = "probability_";
const EMBEDDING: &str = "embedding_";

const JSON_START: &str = r#"{"classes":"#;

/// Writes predictions as they come, so that their number does not matter.
///
/// ```no_run
/// use tapetum::{Classifier, PredictionWriter, data::Inputs};
///
/// let classifier = Classifier::load("run")?;
/// let mut writer = PredictionWriter::csv(std::io::stdout(), &classifier)?;
/// for outcome in classifier.predict_files(Inputs::new(["photos"])?, 64)? {
///     let (path, answer) = outcome?;
///     writer.add(&path, &answer, None)?;
/// }
/// writer.finish()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct PredictionWriter<'a>(Rows<'a>);

enum Rows<'a> {
    Csv { table: Box<CsvWriter<Box<dyn Write + 'a>>>, columns: usize },
    Json { output: Box<dyn Write + 'a>, separator: &'static str },
}

#[derive(Serialize)]
#[serde(untagged)]
enum JsonRow<'a> {
    Predicted {
        path: &'a str,
        #[serde(flatten)]
        prediction: &'a Prediction,
        #[serde(skip_serializing_if = "Option::is_none")]
        heat_map: Option<Cow<'a, str>>,
    },
    Failed {
        path: &'a str,
        label: (),
        probabilities: (),
        error: String,
    },
}

impl<'a> PredictionWriter<'a> {
    /// Starts a table of `path,label,confidence`, and then the columns that the classifier's options ask for.
    pub fn csv(output: impl Write + 'a, classifier: &Classifier) -> io::Result<Self> {
        let header = header(classifier).map_err(io::Error::other)?;
        let mut table = CsvWriter::new(Box::new(output) as Box<dyn Write>);
        table.row(&header)?;
        Ok(Self(Rows::Csv { table: table.into(), columns: header.len() }))
    }

    /// Starts one object, with the `classes` and a list of `predictions`.
    pub fn json(mut output: impl Write + 'a, classifier: &Classifier) -> io::Result<Self> {
        write!(output, r#"{JSON_START}{},"predictions":["#, serde_json::json!(classifier.classes()))?;
        Ok(Self(Rows::Json { output: Box::new(output), separator: "" }))
    }

    /// Writes the answer for the image at `path`, or why there is none. `heat_map` is where you saved its picture.
    pub fn add(
        &mut self,
        path: &Path,
        answer: &data::Result<Prediction>,
        heat_map: Option<&Path>,
    ) -> io::Result<()> {
        let (path, heat_map) = (&*path.to_string_lossy(), heat_map.map(Path::to_string_lossy));
        match &mut self.0 {
            Rows::Csv { table, columns } => {
                let mut row = match answer {
                    Ok(prediction) => cells(path, prediction, heat_map.as_deref()),
                    Err(error) => vec![path.into(), String::new(), format!("error: {}", error.reason())],
                };
                row.resize(row.len().max(*columns), String::new());
                table.row(row)
            }
            Rows::Json { output, separator } => {
                let row = match answer {
                    Ok(prediction) => JsonRow::Predicted { path, prediction, heat_map },
                    Err(error) => {
                        JsonRow::Failed { path, label: (), probabilities: (), error: error.reason() }
                    }
                };
                write!(output, "{}{}", std::mem::replace(separator, ","), serde_json::to_string(&row)?)
            }
        }
    }

    /// Hands all rows so far to the output, for a reader that is waiting for them.
    pub fn flush(&mut self) -> io::Result<()> {
        match &mut self.0 {
            Rows::Csv { table, .. } => table.flush(),
            Rows::Json { output, .. } => output.flush(),
        }
    }

    /// Ends the text. Without this call JSON stays open, so that a part cannot pass for the whole.
    pub fn finish(mut self) -> io::Result<()> {
        if let Rows::Json { output, .. } = &mut self.0 {
            writeln!(output, "]}}")?;
        }
        self.flush()
    }

    /// Whether a file with this first line is in one of these forms, with no column that someone has added.
    pub fn wrote(first_line: &[u8]) -> bool {
        let line = String::from_utf8_lossy(first_line);
        let mut columns = line.trim_end_matches('\n').split(',');
        let is_own = |column: &str| {
            let stem = column.trim_end_matches(|letter: char| letter.is_ascii_digit());
            [ABSTAINED, HEAT_MAP, TOP, PROBABILITY, EMBEDDING].contains(&stem)
        };
        line.starts_with(JSON_START) || (columns.by_ref().take(3).eq(FIRST_COLUMNS) && columns.all(is_own))
    }
}

fn header(classifier: &Classifier) -> Result<Vec<String>> {
    let (options, mut header) = (classifier.options(), Vec::from(FIRST_COLUMNS.map(String::from)));
    header.extend(options.threshold.map(|_| ABSTAINED.into()));
    header
        .extend((1..=options.top_k).flat_map(|rank| [TOP, PROBABILITY].map(|stem| format!("{stem}{rank}"))));
    header.extend(options.heat_maps.then(|| HEAT_MAP.into()));
    if options.embeddings {
        header.extend((0..classifier.embedding_length()?).map(|index| format!("{EMBEDDING}{index}")));
    }
    Ok(header)
}

fn cells(path: &str, prediction: &Prediction, heat_map: Option<&str>) -> Vec<String> {
    let rounded = |probability: f32| format!("{probability:.4}");
    let mut cells = vec![path.into(), prediction.label.clone(), rounded(prediction.confidence)];
    cells.extend(prediction.abstained.map(|abstained| abstained.to_string()));
    cells.extend(prediction.top.iter().flat_map(|guess| [guess.label.clone(), rounded(guess.probability)]));
    cells.extend(prediction.heat_map.as_ref().map(|_| heat_map.unwrap_or_default().into()));
    cells.extend(prediction.embedding.iter().flatten().map(f32::to_string));
    cells
}
