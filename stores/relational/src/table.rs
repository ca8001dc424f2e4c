use std::fmt;
use std::str::FromStr;

use idempotency::store::StoreError;

/// Leaves room for the suffixes of the index and the migrations table, in every dialect.
const MAX_NAME: usize = 48;

/// The name of the table of records, as `name` or `schema.name`.
///
/// Each part is at most 48 ASCII letters, digits and underscores, and does not start with a digit.
/// The default is `idempotency_records`. Its schema version is kept in `<name>_migrations`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Table {
    schema: Option<String>,
    name: String,
}

impl Table {
    /// The schema, if one was named.
    pub fn schema(&self) -> Option<&str> {
        self.schema.as_deref()
    }

    /// The name within the schema.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Takes the parameter `table` out of a connection URL, and gives the rest for the driver.
    #[doc(hidden)]
    pub fn from_url(url: &str) -> Result<(Self, String), StoreError> {
        let Some((base, query)) = url.split_once('?') else {
            return Ok((Self::default(), url.to_owned()));
        };
        let (ours, theirs): (Vec<_>, Vec<_>) =
            query.split('&').partition(|pair| pair.starts_with("table="));
        let table = match ours[..] {
            [] => Self::default(),
            [pair] => pair["table=".len()..].parse()?,
            _ => return Err(StoreError::permanent("the URL gives `table` more than once")),
        };
        let rest = if theirs.is_empty() {
            base.to_owned()
        } else {
            format!("{base}?{}", theirs.join("&"))
        };
        Ok((table, rest))
    }
}

impl Default for Table {
    fn default() -> Self {
        Self { schema: None, name: "idempotency_records".to_owned() }
    }
}

impl FromStr for Table {
    type Err = StoreError;

    fn from_str(text: &str) -> Result<Self, StoreError> {
        let (schema, name) =
            text.split_once('.').map_or((None, text), |(schema, name)| (Some(schema), name));
        let is_plain = |part: &str| {
            (1..=MAX_NAME).contains(&part.len())
                && !part.starts_with(|c: char| c.is_ascii_digit())
                && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        if !is_plain(name) || !schema.is_none_or(is_plain) {
            return Err(StoreError::permanent(
                "a table is `name` or `schema.name`, each of at most 48 ASCII letters, digits and \
                 underscores and not starting with a digit",
            ));
        }
        Ok(Self { schema: schema.map(str::to_owned), name: name.to_owned() })
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}
