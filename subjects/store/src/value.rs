//! Values going into statements and coming out of rows.

use sqlx::{Row as _, mysql::MySqlRow, postgres::PgRow, sqlite::SqliteRow};

use crate::Error;

/// A parameter. NULL has a type, because Postgres fixes a statement's types when it is first
/// prepared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Int(Option<i64>),
    Text(Option<String>),
    Blob(Option<Vec<u8>>),
}

/// The parameters of one statement: `params![&id, 3, bytes, None::<i64>]`.
#[macro_export]
macro_rules! params {
    ($($value:expr),* $(,)?) => { ::std::vec![$($crate::Value::from($value)),*] };
}

macro_rules! value_from {
    ($variant:ident: $($source:ty),*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(Some(value.into()))
            }
        }

        impl From<Option<$source>> for Value {
            fn from(value: Option<$source>) -> Self {
                Self::$variant(value.map(Into::into))
            }
        }
    )*};
}

value_from!(Int: i64, i32, u32);
value_from!(Text: String, &String, &str);
value_from!(Blob: Vec<u8>, &[u8]);

/// One row of a result.
pub struct Row(pub(crate) NativeRow);

pub(crate) enum NativeRow {
    Sqlite(SqliteRow),
    Postgres(PgRow),
    MySql(MySqlRow),
}

impl Row {
    /// The column at `index`, from 0, as an `i64`, a `String`, a `Vec<u8>` or an `Option` of one.
    pub fn get<T: Column>(&self, index: usize) -> Result<T, Error> {
        T::read(self, index)
    }
}

/// A type that a column can be read as.
pub trait Column: Sized {
    #[doc(hidden)]
    fn read(row: &Row, index: usize) -> Result<Self, Error>;
}

/// `$narrow` is the second type that Postgres may answer with: its literals and `length()` are 32
/// bits wide.
macro_rules! column {
    ($type:ty $(, $narrow:ty)?) => {
        impl Column for Option<$type> {
            fn read(row: &Row, index: usize) -> Result<Self, Error> {
                match &row.0 {
                    NativeRow::Sqlite(row) => row.try_get(index),
                    NativeRow::MySql(row) => row.try_get(index),
                    NativeRow::Postgres(row) => row.try_get(index)
                        $(.or_else(|_| row.try_get::<Option<$narrow>, _>(index).map(|value| value.map(Into::into))))?,
                }
                .map_err(Error::before_commit)
            }
        }

        impl Column for $type {
            fn read(row: &Row, index: usize) -> Result<Self, Error> {
                row.get::<Option<Self>>(index)?.ok_or_else(|| Error::before_commit(format!("column {index} is NULL")))
            }
        }
    };
}

column!(i64, i32);
column!(String);
column!(Vec<u8>);
