//! Each client on the [tour](crate::tour), and the page of the manual that lists them.

use std::fs;
use std::path::PathBuf;

use crate::support::*;
use crate::tour::{Extras, Tour};

const URL: &str = "mysql://USER:PASSWORD@ADDRESS/_vt";
const GO_DSN: &str = "USER:PASSWORD@tcp(ADDRESS)/_vt";

const DRIVER: Extras = Extras { first: &[], last: &[], saves: false, tls: false };
const REFLECTING: Extras = Extras { first: &["primary key: stream_key"], ..DRIVER };
const ORM: Extras = Extras { saves: true, ..REFLECTING };
const JDBC: Extras = Extras {
    first: &["tags: varchar", "index: PRIMARY", "primary key: stream_key", "may update: tags"],
    last: &["batch: [1, 1, 0, 0]", "edited: saved"],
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
    let tour = Tour::start(extras);
    tour.judge(&tour.run(program, arguments));
}

fn python(script: &str, arguments: &[&str], extras: Extras) {
    let script = source(&format!("python/{script}"));
    tour(built("python/bin/python"), &[&[script.as_str()], arguments].concat(), extras);
}

fn node(script: &str, arguments: &[&str], extras: Extras) {
    let script = built(&format!("javascript/{script}")).display().to_string();
    tour(runtime_of("npm", "node"), &[&[script.as_str()], arguments].concat(), extras);
}

fn php(mode: &str) {
    tour("php".into(), &[&source("php/pdo.php"), URL, mode], ORM);
}

fn ruby(options: &[&str]) {
    let (script, url) = (source("ruby/active_record_tour.rb"), URL.replace("mysql:", "mysql2:"));
    tour("ruby".into(), &[&[script.as_str(), &url], options].concat(), ORM);
}

fn perl(options: &[&str]) {
    let script = source("perl/dbi.pl");
    tour("perl".into(), &[&[&script, "ADDRESS", "USER:PASSWORD"], options].concat(), REFLECTING);
}

fn java(class: &str, driver: &str, options: &str, extras: Extras) {
    let classes = format!("{0}:{0}/*", built("java").display());
    let url = format!("jdbc:{driver}://ADDRESS/_vt?user=tagger&password={PASSWORD}{options}");
    let arguments = ["-XX:TieredStopAtLevel=1", "-cp", &classes, class, &url];
    tour(runtime_of("javac", "java"), &arguments, extras);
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
fn connector_python() {
    python("dbapi.py", &[URL, "mysql.connector"], DRIVER);
}

#[test]
fn connector_python_over_tls() {
    python("dbapi.py", &[URL, "mysql.connector"], Extras { tls: true, ..DRIVER });
}

#[test]
fn connector_python_prepared() {
    python("dbapi.py", &[URL, "mysql.connector", "prepared"], DRIVER);
}

#[test]
fn connector_python_pure_and_prepared() {
    python("dbapi.py", &[URL, "mysql.connector", "use_pure", "prepared"], DRIVER);
}

#[test]
fn sqlalchemy_core() {
    python("alchemy_core.py", &[URL], REFLECTING);
}

#[test]
fn sqlalchemy_orm() {
    python("alchemy_orm.py", &["mysql+pymysql://USER:PASSWORD@ADDRESS/_vt"], ORM);
}

#[test]
fn django() {
    let last = &["every column: 1143 …update_fields…"];
    python("django_orm.py", &[URL], Extras { last, ..ORM });
}

#[test]
fn mycli() {
    python("mycli_session.py", &[URL], Extras { first: &["completed: rows_copied"], ..DRIVER });
}

#[test]
fn mysql2() {
    node("mysql2.js", &[URL, "query"], DRIVER);
}

#[test]
fn mysql2_prepared() {
    node("mysql2.js", &[URL, "execute"], DRIVER);
}

#[test]
fn npm_mysql() {
    node("mysql.js", &[URL], Extras { last: &["changed again: 0"], ..DRIVER });
}

#[test]
fn sequelize() {
    node("sequelize.js", &[URL], ORM);
}

#[test]
fn knex() {
    node("knex.js", &[URL], Extras { first: &["tags: varchar"], ..DRIVER });
}

#[test]
fn connector_j() {
    java("JdbcTour", "mysql", "", JDBC);
}

#[test]
fn connector_j_with_server_side_prepares() {
    java("JdbcTour", "mysql", "&useServerPrepStmts=true", JDBC);
}

#[test]
fn connector_j_with_rewritten_batches() {
    java("JdbcTour", "mysql", "&rewriteBatchedStatements=true", JDBC);
}

#[test]
fn connector_j_over_tls() {
    java("JdbcTour", "mysql", "", Extras { tls: true, ..JDBC });
}

#[test]
fn mariadb_connector_j_over_tls() {
    java("JdbcTour", "mariadb", "&serverSslCert=cert.pem", Extras { tls: true, ..JDBC });
}

#[test]
fn mariadb_connector_j_with_server_side_prepares() {
    java("JdbcTour", "mariadb", "&sslMode=disable&useServerPrepStmts=true", JDBC);
}

#[test]
fn hibernate() {
    let last = &["every column: 1143 …@DynamicUpdate…"];
    java("HibernateTour", "mysql", "", Extras { first: &[], last, ..ORM });
}

#[test]
fn go_sql_driver() {
    tour(built("go/driver"), &[GO_DSN], DRIVER);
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
    tour(built("sqlx/debug/sqlx-tour"), &[URL], DRIVER);
}

#[test]
fn pdo() {
    php("emulated");
}

#[test]
fn pdo_with_native_prepares() {
    php("native");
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
    perl(&[]);
}

#[test]
fn dbd_mariadb_with_server_side_prepares() {
    perl(&["prepared"]);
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
