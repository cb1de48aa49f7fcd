//! `tapetum models`.

use std::fmt;

use clap::Args;
use serde::Serialize;
use tapetum::Result;
use tapetum::models::{Architecture, Listing};

use crate::output::Format;

#[derive(Args)]
pub struct Models {
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Table {
    models: Vec<Listing>,
}

impl Models {
    pub fn run(self) -> Result<()> {
        let models = Architecture::ALL.iter().map(Architecture::listing).collect::<Result<_, _>>()?;
        self.format.print(&Table { models })
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let longest = self.models.iter().map(|model| model.name.len()).max().unwrap_or(0);
        let mut row = |[name, parameters, cost, side, licence, weights]: [&str; 6]| {
            writeln!(out, "{name:longest$}  {parameters:>10}  {cost:>13}  {side:>6}  {licence:12}  {weights}")
        };
        row(["Name", "Parameters", "Multiply-adds", "At", "Licence", "Weights"])?;
        for model in &self.models {
            row([
                model.name,
                &format!("{:.1} M", model.parameters as f64 / 1e6),
                &format!("{:.3} G", model.multiply_adds as f64 / 1e9),
                &format!("{} px", model.side),
                model.licence.unwrap_or("-"),
                model.weights.unwrap_or("none: it trains from scratch"),
            ])?;
        }
        write!(
            out,
            "\nSizes and costs are for one image, without the classifier. Give a name to --arch, or the hub id of \
             another\nsize of these families, such as timm/convnext_nano.in12k."
        )
    }
}
