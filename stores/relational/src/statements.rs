//! Turns a dialect's SQL files into statements for one table.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use crate::params::{Getter, Param, Params, getter};
use crate::{Dialect, Placeholders, Table};

const STANDARD: &str = include_str!("../sql/statements.sql");

/// One statement, ready for the driver. It holds no value but the table's checked name.
#[derive(Debug, Clone)]
pub struct Sql {
    text: Arc<str>,
    params: Vec<Getter>,
}

impl Sql {
    /// The text, with the driver's placeholders.
    pub fn text(&self) -> &Arc<str> {
        &self.text
    }

    /// A blank value of the right type for each parameter, in the order that they are bound.
    #[doc(hidden)]
    pub fn param_types(&self) -> Vec<Param<'static>> {
        let blank = |param| match param {
            Param::Int(_) => Param::Int(0),
            Param::Bytes(_) => Param::Bytes(&[]),
            Param::Blob(_) => Param::Blob(None),
            Param::Text(_) => Param::Text(None),
        };
        self.bind(&Params::default()).into_iter().map(blank).collect()
    }

    pub(crate) fn bind<'a>(&self, params: &'a Params<'a>) -> Vec<Param<'a>> {
        self.params.iter().map(|get| get(params)).collect()
    }

    /// Replaces each `:name` that is one of the protocol's parameters.
    fn new(text: &str, placeholders: Placeholders) -> Self {
        let mut pieces = text.split(':');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        let (mut names, mut params) = (Vec::new(), Vec::new());
        for piece in pieces {
            let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
            let (name, rest) = piece.split_at(piece.find(|c| !is_word(c)).unwrap_or(piece.len()));
            let Some(get) = getter(name).filter(|_| !text.ends_with(':')) else {
                text.extend([":", piece]);
                continue;
            };
            let is_reused = matches!(placeholders, Placeholders::Numbered(_));
            let number =
                names.iter().position(|&used| is_reused && used == name).unwrap_or_else(|| {
                    names.push(name);
                    params.push(get);
                    names.len() - 1
                });
            let _ = match placeholders {
                Placeholders::Numbered(prefix) | Placeholders::Sequential(prefix) => {
                    write!(text, "{prefix}{}{rest}", number + 1)
                }
                Placeholders::Anonymous => write!(text, "?{rest}"),
            };
        }
        Self { text: text.into(), params }
    }
}

macro_rules! statements {
    ($($name:ident)*) => {
        /// Every statement that a dialect runs on one table.
        #[derive(Debug)]
        pub struct Statements {
            pub(crate) dialect: Dialect,
            table: Table,
            sections: BTreeMap<&'static str, String>,
            $(pub(crate) $name: Sql,)*
        }

        impl Statements {
            /// Renders `dialect` for `table`.
            ///
            /// # Panics
            ///
            /// If the dialect's SQL names a section that does not exist.
            pub fn new(dialect: Dialect, table: Table) -> Self {
                let sections = all_sections(&dialect, &table);
                $(let $name = Sql::new(&expand(&sections[stringify!($name)], &sections), dialect.placeholders);)*
                Self { dialect, table, sections, $($name,)* }
            }

            /// The protocol's statements with their names, for a dialect's tests.
            #[doc(hidden)]
            pub fn all(&self) -> impl Iterator<Item = (&'static str, &Sql)> {
                [$((stringify!($name), &self.$name)),*].into_iter()
            }
        }
    };
}

statements!(read read_latest get insert probe replace delete transition complete_held lock list purge version);

impl Statements {
    /// The table.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// A section that the dialect keeps for its driver's own use.
    ///
    /// # Panics
    ///
    /// If there is no such section.
    pub fn section(&self, name: &str) -> Sql {
        self.render(&self.sections[name])
    }

    /// The statements that make each version of the schema, and then record it.
    pub fn migrations(&self) -> impl Iterator<Item = Vec<Sql>> {
        self.dialect.migrations.iter().zip(1..).map(|(file, version)| {
            let record = self.sections.get("record_version").map_or(RECORD_VERSION, String::as_str);
            let record = record.replace("{number}", &format!("{version}"));
            sections(file)
                .map(|(_, sql)| sql)
                .chain([record])
                .map(|sql| self.render(&sql))
                .collect()
        })
    }

    /// The whole schema as a script, for teams that run their own DDL.
    pub fn schema_sql(&self) -> String {
        self.migrations()
            .flatten()
            .map(|sql| format!("{};\n", sql.text))
            .collect::<Vec<_>>()
            .join("\n")
    }

    fn render(&self, sql: &str) -> Sql {
        Sql::new(&expand(sql, &self.sections), self.dialect.placeholders)
    }
}

/// A dialect replaces this with a section `record_version`.
const RECORD_VERSION: &str = "INSERT INTO {migrations} (version) VALUES ({number})";

fn all_sections(dialect: &Dialect, table: &Table) -> BTreeMap<&'static str, String> {
    let [open, close] = dialect.quotes;
    let quoted = |suffix: &str| format!("{open}{}{suffix}{close}", table.name());
    let schema = table.schema().map(|schema| format!("{open}{schema}{close}.")).unwrap_or_default();
    let names = [
        ("table", format!("{schema}{}", quoted(""))),
        ("migrations", format!("{schema}{}", quoted("_migrations"))),
        ("index", quoted("_purge")),
        ("schema_index", format!("{schema}{}", quoted("_purge"))),
        ("name", table.name().to_owned()),
        ("schema", table.schema().unwrap_or_default().to_owned()),
    ]
    .map(|(section, name)| (section, if dialect.upper_case { name.to_uppercase() } else { name }));
    sections(STANDARD).chain(sections(dialect.statements)).chain(names).collect()
}

/// The sections of a file, without their comments.
fn sections(file: &'static str) -> impl Iterator<Item = (&'static str, String)> {
    file.split("-- name:").skip(1).map(|section| {
        let mut lines = section.lines();
        let name = lines.next().unwrap_or_default().trim();
        let sql: Vec<_> = lines.filter(|line| !line.trim_start().starts_with("--")).collect();
        (name, sql.join("\n").trim().to_owned())
    })
}

fn expand(sql: &str, sections: &BTreeMap<&'static str, String>) -> String {
    let mut pieces = sql.split('{');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) = piece.split_once('}').unwrap_or((piece, ""));
        let section =
            sections.get(name).unwrap_or_else(|| panic!("the dialect has no section `{name}`"));
        text.extend([&expand(section, sections), rest]);
    }
    text
}
