use unicode_width::UnicodeWidthStr;

/// A longer cell pushes the rest of its own row along, and leaves the other rows alone.
const MAX_WIDTH: usize = 72;

/// A table that is laid out a batch at a time, so that it never holds all of its rows.
pub(crate) struct Table<const N: usize> {
    heading: Option<[String; N]>,
    widths: [usize; N],
}

impl<const N: usize> Table<N> {
    pub(crate) fn new(heading: [&str; N]) -> Self {
        Self { heading: Some(heading.map(str::to_owned)), widths: [0; N] }
    }

    /// The lines of these rows, with the heading before the first. Columns only ever widen.
    pub(crate) fn lines(&mut self, rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
        let mut rows = rows.into_iter().peekable();
        let heading = self.heading.take_if(|_| rows.peek().is_some());
        let rows: Vec<_> = heading.into_iter().chain(rows).collect();
        for row in &rows {
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = cell.width().clamp(*width, MAX_WIDTH);
            }
        }
        rows.iter().map(|row| self.line(row)).collect()
    }

    fn line(&self, row: &[String; N]) -> String {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(self.widths) {
            line += cell;
            line += &" ".repeat(width.saturating_sub(cell.width()) + 2);
        }
        line.truncate(line.trim_end().len());
        line
    }
}
