//! Each client on the [tour](crate::tour), and the page of the manual that lists them.

use std::fs;
use std::path::PathBuf;

use crate::support::*;
use crate::tour::{Extras, Tour};

const URL: &str = "mysql://USER:PASSWORD@ADDRESS/DATABASE";
const GO_DSN: &str = "USER:PASSWORD@tcp(ADDRESS)/DATABASE";

/// The start of a `COM_STMT_PREPARE` of a query, and of a `COM_STMT_FETCH`.
const PREPARE: &str = "\0\x16select";
const FETCH: &str = "\x09\0\0\0\x1c";

/// The end of the header of a compressed frame that is stored as it is, and the packet of a COMMIT.
const COMPRESSED: &str = "\0\0\0\0\x07\0\0\0\x03commit";

const COMMON: Extras =
    Extras { first: &[], last: &[], saves: false, tls: false, compared: false, sends: "" };
const DRIVER: Extras = Extras { compared: true, ..COMMON };
const PREPARING: Extras = Extras { sends: PREPARE, ..DRIVER };
const COMPRESSING: Extras = Extras { sends: COMPRESSED, ..DRIVER };
const REFLECTING: Extras = Extras { first: &["primary key: stream_key"], ..COMMON };
const ORM: Extras = Extras { saves: true, ..REFLECTING };
const JDBC: Extras = Extras {
    first: &["tags: varchar", "index: PRIMARY", "primary key: stream_key", "may update: tags"],
    last: &["batch: [1, 1, 0, 0]", "edited: saved"],
    compared: true,
    ..ORM
};

/// Something that `scripts/parts/clients.sh` has installed or built.
fn built(path: &str) -> PathBuf {
    let path = tools().join("clients").join(path);
    assert!(path.exists(), "{} is missing; scripts/test clients builds it", path.display());
    path
}

fn source(path: &str) -> String {
    root().join("tests/clients").join(path).display().to_string()
}

/// A program on PATH, or else where `need` in `scripts/lib/tools.sh` has put it.
fn runtime_of(needed: &str, program: &str) -> PathBuf {
    let installed = tools().join(needed).join("bin").join(program);
    if installed.exists() { installed } else { program.into() }
}

fn tour(program: PathBuf, arguments: &[&str], extras: Extras) {
    Tour::start(extras).take(&program, arguments);
}

fn python(script: &str, arguments: &[&str], extras: Extras) {
    let script = source(&format!("python/{script}"));
    tour(built("python/bin/python"), &[&[script.as_str()], arguments].concat(), extras);
}

fn node(script: &str, arguments: &[&str], extras: Extras) {
    let script = built(&format!("javascript/{script}")).display().to_string();
    tour(runtime_of("npm", "node"), &[&[script.as_str()], arguments].concat(), extras);
}

/// The tested release miscomputes the fast proof of its password.
fn bun(arguments: &[&str], extras: Extras) {
    let script = built("javascript/bun.js").display().to_string();
    let program = built("javascript/node_modules/.bin/bun");
    tour(program, &[&[script.as_str()], arguments].concat(), extras);
}

fn php(mode: &str, sends: &'static str) {
    let extras = Extras { compared: true, sends, ..ORM };
    tour("php".into(), &[&source("php/pdo.php"), URL, mode], extras);
}

fn ruby(options: &[&str]) {
    let (script, url) = (source("ruby/active_record_tour.rb"), URL.replace("mysql:", "mysql2:"));
    tour("ruby".into(), &[&[script.as_str(), &url], options].concat(), ORM);
}

fn perl(options: &[&str], sends: &'static str) {
    let script = source("perl/dbi.pl");
    let arguments = [&[&script, "ADDRESS/DATABASE", "USER:PASSWORD"], options].concat();
    tour("perl".into(), &arguments, Extras { compared: true, sends, ..REFLECTING });
}

fn java(arguments: &[&str], extras: Extras) {
    let classes = format!("{0}:{0}/*", built("java").display());
    let options = ["-XX:TieredStopAtLevel=1", "-cp", &classes];
    tour(runtime_of("javac", "java"), &[&options, arguments].concat(), extras);
}

fn jdbc_url(driver: &str, options: &str) -> String {
    format!("jdbc:{driver}://ADDRESS/DATABASE?user=USER&password=PASSWORD{options}")
}

fn jdbc(driver: &str, options: &str, fetch_size: i32, extras: Extras) {
    java(&["JdbcTour", &jdbc_url(driver, options), &fetch_size.to_string()], extras);
}

#[test]
fn pymysql() {
    python("dbapi.py", &[URL, "pymysql"], DRIVER);
}

#[test]
fn pymysql_with_autocommit() {
    python("dbapi.py", &[URL, "pymysql", "autocommit"], DRIVER);
}

#[test]
fn mysqlclient() {
    python("dbapi.py", &[URL, "MySQLdb"], DRIVER);
}

#[test]
fn mysqlclient_compressing() {
    python("dbapi.py", &[URL, "MySQLdb", "compress"], COMPRESSING);
}

#[test]
fn connector_python() {
    python("dbapi.py", &[URL, "mysql.connector"], DRIVER);
}

#[test]
fn connector_python_compressing() {
    python("dbapi.py", &[URL, "mysql.connector", "use_pure", "compress"], COMPRESSING);
}

#[test]
fn connector_python_over_tls() {
    python("dbapi.py", &[URL, "mysql.connector"], Extras { tls: true, ..COMMON });
}

#[test]
fn connector_python_prepared() {
    python("dbapi.py", &[URL, "mysql.connector", "prepared"], PREPARING);
}

#[test]
fn connector_python_pure_and_prepared() {
    python("dbapi.py", &[URL, "mysql.connector", "use_pure", "prepared"], PREPARING);
}

#[test]
fn mariadb_connector_c_with_a_cursor() {
    python("dbapi.py", &[URL, "mariadb", "cursor"], Extras { sends: FETCH, ..DRIVER });
}

#[test]
fn sqlalchemy_core() {
    python("alchemy_core.py", &[URL], REFLECTING);
}

#[test]
fn sqlalchemy_orm() {
    python("alchemy_orm.py", &["mysql+pymysql://USER:PASSWORD@ADDRESS/DATABASE"], ORM);
}

#[test]
fn django() {
    let last = &["every column: 1143 …update_fields…"];
    python("django_orm.py", &[URL], Extras { last, ..ORM });
}

#[test]
fn mycli() {
    python("mycli_session.py", &[URL], Extras { first: &["completed: rows_copied"], ..COMMON });
}

#[test]
fn mysql2() {
    node("mysql2.js", &[URL, "query"], DRIVER);
}

#[test]
fn mysql2_prepared() {
    node("mysql2.js", &[URL, "execute"], PREPARING);
}

#[test]
fn mysql2_compressing() {
    node("mysql2.js", &[&format!("{URL}?compress=true"), "execute"], COMPRESSING);
}

#[test]
fn bun_with_the_full_login() {
    let request_for_key = "\x01\0\0\x03\x02";
    bun(&[URL], Extras { sends: request_for_key, ..DRIVER });
}

#[test]
fn bun_with_the_full_login_over_tls() {
    bun(&[URL, "cert.pem"], Extras { tls: true, ..COMMON });
}

/// This client cannot log in to MySQL 8.4, and has only the one mode.
#[test]
fn npm_mysql() {
    node("mysql.js", &[URL], Extras { last: &["changed again: 0"], ..COMMON });
}

#[test]
fn sequelize() {
    node("sequelize.js", &[URL], ORM);
}

#[test]
fn knex() {
    node("knex.js", &[URL], Extras { first: &["tags: varchar"], ..COMMON });
}

#[test]
fn connector_j() {
    jdbc("mysql", "", 0, JDBC);
}

#[test]
fn connector_j_with_server_side_prepares() {
    jdbc("mysql", "&useServerPrepStmts=true", 0, Extras { sends: PREPARE, ..JDBC });
}

#[test]
fn connector_j_with_cursors() {
    let options = "&useCursorFetch=true&defaultFetchSize=5";
    jdbc("mysql", options, 5, Extras { sends: FETCH, ..JDBC });
}

#[test]
fn connector_j_streaming() {
    jdbc("mysql", "", i32::MIN, Extras { sends: "set net_write_timeout", ..JDBC });
}

#[test]
fn connector_j_with_rewritten_batches() {
    jdbc("mysql", "&rewriteBatchedStatements=true", 0, Extras { sends: ";update", ..JDBC });
}

#[test]
fn connector_j_compressing() {
    jdbc("mysql", "&useCompression=true", 0, Extras { sends: COMPRESSED, ..JDBC });
}

#[test]
fn connector_j_over_tls() {
    jdbc("mysql", "", 0, Extras { tls: true, compared: false, ..JDBC });
}

#[test]
fn mariadb_connector_j_over_tls() {
    let extras = Extras { tls: true, compared: false, ..JDBC };
    jdbc("mariadb", "&serverSslCert=cert.pem", 0, extras);
}

#[test]
fn mariadb_connector_j_with_server_side_prepares() {
    let options = "&sslMode=disable&useServerPrepStmts=true";
    jdbc("mariadb", options, 5, Extras { sends: PREPARE, ..JDBC });
}

#[test]
fn mariadb_connector_j_compressing() {
    let options = "&sslMode=disable&useCompression=true";
    jdbc("mariadb", options, 0, Extras { sends: COMPRESSED, ..JDBC });
}

#[test]
fn vertx_with_a_cursor() {
    let first = &["fetched: 5", "fetched: 5", "fetched: 5", "fetched: 2"];
    java(&["VertxTour", URL], Extras { first, sends: FETCH, ..DRIVER });
}

#[test]
fn hibernate() {
    let last = &["every column: 1143 …@DynamicUpdate…"];
    java(&["HibernateTour", &jdbc_url("mysql", "")], Extras { first: &[], last, ..ORM });
}

#[test]
fn go_sql_driver() {
    tour(built("go/driver"), &[GO_DSN], PREPARING);
}

#[test]
fn go_sql_driver_interpolating() {
    let extras = Extras { sends: "workflow = 'sales'", ..DRIVER };
    tour(built("go/driver"), &[&format!("{GO_DSN}?interpolateParams=true")], extras);
}

#[test]
fn go_sql_driver_compressing() {
    tour(built("go/driver"), &[&format!("{GO_DSN}?compress=true")], COMPRESSING);
}

#[test]
fn gorm() {
    let last = &["unchanged: … …INSERT…", "every column: 1143 …Updates…"];
    tour(built("go/gorm"), &[GO_DSN], Extras { last, ..ORM });
}

#[test]
fn gorm_counting_matched_rows() {
    let last = &["every column: 1143 …Updates…"];
    tour(built("go/gorm"), &[&format!("{GO_DSN}?clientFoundRows=true")], Extras { last, ..ORM });
}

#[test]
fn sqlx() {
    tour(built("sqlx/debug/sqlx-tour"), &[URL], COMMON);
}

#[test]
fn pdo() {
    php("emulated", "");
}

#[test]
fn pdo_with_native_prepares() {
    php("native", PREPARE);
}

#[test]
fn pdo_compressing() {
    // Its COMMIT has a space at the end.
    php("compressed", "\0\0\0\0\x08\0\0\0\x03commit ");
}

#[test]
fn active_record() {
    ruby(&[]);
}

#[test]
fn active_record_prepared() {
    ruby(&["prepared"]);
}

#[test]
fn dbd_mariadb() {
    perl(&[], "");
}

#[test]
fn dbd_mariadb_with_server_side_prepares() {
    perl(&["prepared"], PREPARE);
}

#[test]
fn the_models_in_the_manual_are_the_tested_ones() {
    let page = fs::read_to_string(root().join("docs/clients.md")).unwrap();
    for (orm, program) in [
        ("SQLAlchemy", "python/alchemy_orm.py"),
        ("Django", "python/django_orm.py"),
        ("Sequelize", "javascript/sequelize.js"),
        ("Hibernate", "java/HibernateTour.java"),
        ("GORM", "go/gorm/main.go"),
        ("ActiveRecord", "ruby/active_record_tour.rb"),
    ] {
        let section = page.split_once(&format!("### {orm}\n")).expect(orm).1;
        let (_language, model) = section.split("```").nth(1).unwrap().split_once('\n').unwrap();
        assert!(fs::read_to_string(source(program)).unwrap().contains(model), "{orm}:\n{model}");
    }
}
