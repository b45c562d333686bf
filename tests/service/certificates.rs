//! The certificates that MySQL generates for itself, on servers that demand TLS.

use std::fs;
use std::process::Command;
use std::sync::Arc;

use crate::*;

/// A server with an authority of its own. Those of a test otherwise share their template's.
fn stock_server() -> Arc<Server> {
    let server = Server::private(&[]);
    for file in fs::read_dir(server.data_directory()).unwrap() {
        let path = file.unwrap().path();
        if path.extension().is_some_and(|it| it == "pem") {
            fs::remove_file(path).unwrap();
        }
    }
    server.restart();
    server
}

#[test]
fn stock_servers_that_require_tls_are_verified_by_their_own_authorities() {
    let servers = [stock_server(), stock_server()];
    let cluster =
        Cluster::builder().only(&[300, 400]).on(300, &servers[0]).on(400, &servers[1]).start();
    let (journal, evaluator) = (servers[0].new_database(), servers[1].new_database());
    let mut admins = [300, 400].map(|uid| cluster.shard(uid).admin());
    for admin in &mut admins {
        admin.execute("set global require_secure_transport = on");
    }
    let generated = |index: usize, name: &str| {
        servers[index].data_directory().join(name).to_str().unwrap().to_owned()
    };
    let home = Scratch::new().unwrap();
    let joined = home.path().join("shards.pem");
    let authorities = [0, 1].map(|index| fs::read(generated(index, "ca.pem")).unwrap());
    fs::write(&joined, authorities.concat()).unwrap();
    let by_name = cluster.config().set("mysql.tls.ca", joined.to_str().unwrap());
    let by_authority = by_name.clone().set("mysql.tls.mode", "VERIFY_CA");

    for (config, cause) in [
        (cluster.config(), "require_secure_transport"),
        (by_name.clone(), "not valid for name"),
        (by_name.clone().set("mysql.tls.mode", "VERIFY_IDENTITY"), "not valid for name"),
        // The second server is not this authority's, although its own has the same name.
        (by_authority.clone().set("mysql.tls.ca", generated(0, "ca.pem")), "BadSignature"),
    ] {
        config.start().client().refused(1429, TAG).mentions("customer/80-").mentions(cause);
    }
    let check =
        Command::new(VRPROXY).args(["check", "-c"]).arg(by_name.write(home.path())).output();
    assert!(String::from_utf8(check.unwrap().stdout).unwrap().contains(r#"mode = "VERIFY_CA""#));

    // The generated client certificate serves too, as does the server's for the proxy's own port.
    let account = evaluator.rsplit('/').next().unwrap();
    admins[1].execute(&format!("alter user {account} require x509"));
    let proxy = by_authority
        .set("journal.url", journal)
        .set("journal.tls.ca", generated(0, "ca.pem"))
        .set("journal.tls.mode", "VERIFY_CA")
        .set("evaluator.url", evaluator)
        .set("evaluator.tls.ca", generated(1, "ca.pem"))
        .set("evaluator.tls.cert", generated(1, "client-cert.pem"))
        .set("evaluator.tls.key", generated(1, "client-key.pem"))
        .set("evaluator.tls.mode", "verify_ca")
        .set("tls.cert", generated(0, "server-cert.pem"))
        .set("tls.key", generated(0, "server-key.pem"))
        .start();
    let client = std::env::var_os("MYSQL").unwrap_or(tools().join("mysql/bin/mysql").into());
    let tagged = Command::new(client)
        .args(["--no-defaults", "-h127.0.0.1", "-uoperator", "--ssl-mode=VERIFY_CA", "-e"])
        .arg(TAG.replace("'a,b'", "reverse('b,a')"))
        .arg(format!("--ssl-ca={}", generated(0, "ca.pem")))
        .arg(format!("-P{}", proxy.address().port()))
        .env("MYSQL_PWD", PASSWORD)
        .output()
        .unwrap();
    assert!(tagged.status.success(), "{}", String::from_utf8_lossy(&tagged.stderr));
    for admin in &mut admins {
        assert_eq!(
            admin.value("select tags from vreplication where workflow = 'cust2cust'"),
            "a,b"
        );
    }
}
