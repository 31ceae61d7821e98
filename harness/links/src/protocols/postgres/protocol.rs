//! Postgres, as the registry knows it.

use super::codec::Postgres;
use super::dialect::DIALECT;
use super::login::PostgresLogin;
use super::startup;
use crate::Stream;
use crate::core::relay::{self, Codec, LinkContext};
use crate::protocols::sql::{Catalog, Directory, SqlProtocol};

pub(crate) const PROTOCOL: SqlProtocol = SqlProtocol {
    about: crate::About {
        table: "postgres",
        title: "Postgres",
        flag_help: "Put the URL of a clean Postgres database in this variable",
        scheme: "postgresql",
        takes_sql: true,
        recognition: crate::Recognition {
            ports: &[5432, 6432],
            opening: crate::Opening::ClientAtOnce,
            alpn: Postgres::ALPN,
            proxies: false,
            first_bytes: startup::recognise,
        },
    },
    catalog: |backend| Box::pin(catalog(async |sql: &str| backend.query(sql).await)),
    serve: |context, client, catalog, directory| {
        Box::pin(serve(context, client, catalog, directory))
    },
};

/// Learns a database's routines and views. `query` gives a query's rows, as text.
async fn catalog<E>(
    query: impl AsyncFn(&str) -> Result<Vec<Vec<Option<String>>>, E>,
) -> Result<Catalog, E> {
    let rows = query(include_str!("definitions.sql")).await?;
    Ok(Catalog::of(rows.into_iter().flatten().flatten(), DIALECT))
}

/// Serves one connection, until either side closes it.
pub(crate) async fn serve(
    context: LinkContext<'_>,
    client: Box<dyn Stream>,
    catalog: Catalog,
    directory: Directory<'_>,
) {
    let login = PostgresLogin::new(context.own_account(), directory);
    relay::serve(Postgres::new(catalog), login, &context, client).await;
}
