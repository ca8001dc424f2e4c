//! Binds a statement's values and reads its rows.

use idempotency_relational::{Fault, Param, Row, SqlError};
use tiberius::{ColumnData, QueryStream, ToSql};

use crate::error::classify;
use crate::pool::Client;

/// Runs `sql` through `sp_executesql`, even if it has no parameters.
pub(crate) async fn query(
    client: &mut Client,
    sql: &str,
    params: &[Param<'_>],
) -> Result<Vec<TdsRow>, SqlError> {
    let values: Vec<_> = params.iter().copied().map(Bound).collect();
    let values: Vec<_> = values.iter().map(|value| value as &dyn ToSql).collect();
    rows(client.query(sql, &values).await).await
}

/// The last result set, since a trigger's would come before the statement's own.
///
/// The driver reports a server's error only once it has read the whole reply.
pub(crate) async fn rows(
    reply: tiberius::Result<QueryStream<'_>>,
) -> Result<Vec<TdsRow>, SqlError> {
    let mut sets = reply.map_err(classify)?.into_results().await.map_err(classify)?;
    Ok(sets.pop().unwrap_or_default().into_iter().map(TdsRow).collect())
}

pub(crate) fn number(rows: &[TdsRow]) -> Result<i64, SqlError> {
    rows.first().ok_or_else(|| SqlError::new(Fault::Permanent, "the server sent no row"))?.int(0)
}

struct Bound<'a>(Param<'a>);

impl ToSql for Bound<'_> {
    fn to_sql(&self) -> ColumnData<'_> {
        match self.0 {
            Param::Int(number) => ColumnData::I64(Some(number)),
            Param::Bytes(bytes) => ColumnData::Binary(Some(bytes.into())),
            Param::Blob(bytes) => ColumnData::Binary(bytes.map(Into::into)),
            Param::Text(text) => ColumnData::Binary(text.map(|text| text.as_bytes().into())),
        }
    }
}

/// A row of a reply.
#[expect(missing_debug_implementations, reason = "it can hold a result, and is not exported")]
pub struct TdsRow(tiberius::Row);

impl Row for TdsRow {
    fn int(&self, column: usize) -> Result<i64, SqlError> {
        match *self.0.get_column_data(column).map_err(classify)? {
            ColumnData::I16(Some(number)) => Ok(number.into()),
            ColumnData::I32(Some(number)) => Ok(number.into()),
            ColumnData::I64(Some(number)) => Ok(number),
            _ => Err(mistyped(column, "an integer")),
        }
    }

    fn bytes(&self, column: usize) -> Result<Option<&[u8]>, SqlError> {
        match self.0.get_column_data(column).map_err(classify)? {
            ColumnData::Binary(bytes) => Ok(bytes.as_deref()),
            _ => Err(mistyped(column, "binary")),
        }
    }
}

/// The driver's own error would show the value.
fn mistyped(column: usize, expected: &str) -> SqlError {
    SqlError::new(Fault::Permanent, format!("column {column} of the reply is not {expected}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_bound_as_its_utf_8_bytes_and_empty_text_is_not_null() {
        let binary = |bytes: &'static [u8]| ColumnData::Binary(Some(bytes.into()));
        assert_eq!(Bound(Param::Text(Some("á "))).to_sql(), binary(b"\xc3\xa1 "));
        assert_eq!(Bound(Param::Text(Some(""))).to_sql(), binary(b""));
        assert_eq!(Bound(Param::Text(None)).to_sql(), ColumnData::Binary(None));
    }
}
