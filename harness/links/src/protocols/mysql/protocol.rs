//! MySQL, as the registry knows it.

use super::codec::Mysql;
use super::definitions::catalog;
use super::login::MysqlLogin;
use crate::Stream;
use crate::core::relay::{self, LinkContext};
use crate::protocols::sql::{Catalog, Directory, SqlProtocol};

pub(crate) const PROTOCOL: SqlProtocol = SqlProtocol {
    about: crate::About {
        table: "mysql",
        title: "MySQL",
        flag_help: "Put the URL of a clean MySQL database in this variable",
        scheme: "mysql",
        takes_sql: true,
        recognition: crate::Recognition {
            ports: &[3306],
            opening: crate::Opening::Server,
            alpn: &[],
            proxies: false,
            first_bytes: |_| crate::Match::No,
        },
    },
    catalog: |backend| Box::pin(catalog(async |sql: &str| backend.query(sql).await)),
    serve: |context, client, catalog, directory| {
        Box::pin(serve(context, client, catalog, directory))
    },
};

/// Serves one connection, until either side closes it.
async fn serve(
    context: LinkContext<'_>,
    client: Box<dyn Stream>,
    catalog: Catalog,
    directory: Directory<'_>,
) {
    let login = MysqlLogin::new(context.clone(), directory);
    relay::serve(Mysql::new(catalog), login, &context, client).await;
}
