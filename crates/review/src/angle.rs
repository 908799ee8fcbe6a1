//! The ways of looking at a change, and the sizes that call for them.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

/// How much review a change needs, by extent and by risk.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Size {
    /// A few harmless lines.
    #[default]
    #[serde(alias = "Xs", alias = "XS")]
    Xs,
    /// One small, local change.
    #[serde(alias = "S")]
    S,
    /// A feature or a fix of ordinary extent.
    #[serde(alias = "M")]
    M,
    /// Several areas, or risky code.
    #[serde(alias = "L")]
    L,
    /// It reaches beyond the files that it edits.
    #[serde(alias = "Xl", alias = "XL")]
    Xl,
}

impl Size {
    /// Every size, smallest first.
    pub const ALL: [Self; 5] = [Self::Xs, Self::S, Self::M, Self::L, Self::Xl];

    /// The least size for so many changed lines, whatever a model was talked into.
    pub(crate) fn floor_for(lines: usize) -> Self {
        match lines {
            0..200 => Self::Xs,
            200..1000 => Self::M,
            1000..3000 => Self::L,
            _ => Self::Xl,
        }
    }
}

impl FromStr for Size {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        crate::settings::keyword(text)
    }
}

/// One reviewer's subject.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Angle {
    /// Lowercase letters, digits and `_`.
    pub name: String,
    /// What to report and what to leave alone.
    pub instructions: String,
    /// The sizes at which it runs.
    #[serde(default = "all_sizes")]
    pub sizes: Vec<Size>,
    /// Whether its prompt lists the callers of changed functions.
    #[serde(default)]
    pub callers: bool,
}

fn all_sizes() -> Vec<Size> {
    Size::ALL.to_vec()
}

impl Angle {
    /// An angle that runs at every size.
    pub fn new(name: &str, instructions: &str) -> Self {
        let (name, instructions) = (name.to_owned(), instructions.to_owned());
        Self { name, instructions, sizes: all_sizes(), callers: false }
    }

    /// The six that come with the crate, in the order that breaks ties.
    pub fn built_in() -> Vec<Self> {
        use Size::{L, M, S, Xl, Xs};
        macro_rules! angle {
            ($name:literal, $sizes:expr) => {{
                let instructions = include_str!(concat!("../prompts/angles/", $name, ".md"));
                Self { sizes: $sizes.to_vec(), ..Self::new($name, instructions) }
            }};
        }
        vec![
            angle!("quick_general", [Xs, S]),
            Self { callers: true, ..angle!("general", [M, L, Xl]) },
            angle!("docs", Size::ALL),
            angle!("test_coverage", [M, L, Xl]),
            angle!("acceptance_criteria", [M, L, Xl]),
            Self { callers: true, ..angle!("side_effects", [Xl]) },
        ]
    }
}
