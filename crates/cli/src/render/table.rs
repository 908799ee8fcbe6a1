//! Listings, in aligned columns.

use super::style::STRONG;
use super::text::inert;

/// Cells may be untrusted.
pub(crate) fn render<const N: usize>(
    heads: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows: Vec<_> = rows
        .into_iter()
        .map(|row| row.map(|cell| inert(&cell).replace(['\n', '\t'], " ")))
        .collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).fold(heads[column].len(), usize::max)
    });
    let line = |cells: &[String; N]| {
        let padded: Vec<_> =
            cells.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        padded.join("  ").trim_end().to_owned()
    };
    let head = format!("{STRONG}{}{STRONG:#}", line(&heads.map(String::from)));
    [head].into_iter().chain(rows.iter().map(line)).collect::<Vec<_>>().join("\n")
}
