//! The proxy's streams in one table of plain MySQL, for a client to make its tour there too.

use std::sync::{Arc, LazyLock};

use crate::support::*;

/// Copies the streams that a proxy shows into a new database. Returns its name, which is also that
/// of a user who may do there what a tagger may, with the tests' password.
pub fn copy_streams(proxy: &Proxy) -> String {
    let (mut ours, mut mysql) = (proxy.client(), server().admin());
    let name = mysql.value("select concat('tour', connection_id())");
    // MySQL marks the text of a binary collation as bytes, which the proxy spares its clients.
    let create = ours.rows("show create table vreplication")[0][1].replace("_bin", "_as_cs");
    // With the index, `sql_safe_updates` takes a workflow for a bound, as the proxy does.
    mysql.execute(&format!(
        "create database {name}; use {name}; {create}; \
         alter table vreplication add index (workflow(100)); \
         create user {name} identified by '{PASSWORD}'; \
         grant select, update (tags) on vreplication to {name}"
    ));
    let streams = ours.table("select * from vreplication");
    let marks = vec!["?"; streams.columns.len()].join(", ");
    for row in streams.values {
        mysql.prepared(&format!("insert into vreplication values ({marks})"), row).unwrap();
    }
    // MySQL takes a fast proof only from a user who has logged in before.
    Client::connect(server().admin_options().user(Some(&name)).pass(Some(PASSWORD))).unwrap();
    name
}

/// Has the proxy's defaults where they are not MySQL's.
pub fn server() -> &'static Server {
    static SERVER: LazyLock<Arc<Server>> = LazyLock::new(|| {
        Server::private(&[
            "--init-connect=set sql_safe_updates = 1",
            "--default-time-zone=+00:00",
            "--tls-version=",
        ])
    });
    &SERVER
}
