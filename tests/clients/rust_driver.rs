//! The [tour](crate::tour) with mysql_async, which this crate has at hand.

use mysql_async::prelude::Queryable;
use mysql_async::{Error, Pool, Result, TxOpts};

use crate::support::block_on;
use crate::tour::{AWKWARD_TAG, Extras, Tour};

const TAG: &str = "update vreplication set tags = ? where workflow = ?";

async fn tags_of(db: &mut impl Queryable, workflow: &str) -> Result<String> {
    let query = "select tags from vreplication where workflow = ? limit ?";
    Ok(db.exec_first(query, (workflow, 1)).await?.unwrap())
}

async fn transcript(url: &str) -> Result<Vec<String>> {
    let pool = Pool::new(url);
    let mut db = pool.get_conn().await?;

    let query = "select stream_key, id, state from vreplication where workflow = ? order by 1";
    let line = |(key, id, state): (String, i32, String)| format!("read: {key} {id} {state}");
    let mut lines = db.exec_map(query, ("cust2cust",), line).await?;

    let outcome = db.exec_drop("update vreplication set tags = ?", ("everything",)).await;
    if let Err(Error::Server(error)) = outcome {
        lines.push(format!("refused: {} {}", error.code, error.message));
    }

    db.exec_drop(TAG, (AWKWARD_TAG, "cust2cust")).await?;
    lines.push(format!("tagged: {}", db.affected_rows()));

    let mut transaction = db.start_transaction(TxOpts::new()).await?;
    transaction.exec_drop(TAG, ("committed", "sales")).await?;
    lines.push(format!("before commit: {}", tags_of(&mut transaction, "sales").await?));
    transaction.commit().await?;

    let mut transaction = db.start_transaction(TxOpts::new()).await?;
    transaction.exec_drop(TAG, ("rolled-back", "pii_customer")).await?;
    transaction.rollback().await?;
    lines.push(format!("after rollback: {}", tags_of(&mut db, "pii_customer").await?));

    drop(db);
    pool.disconnect().await?;
    Ok(lines)
}

#[test]
fn mysql_async() {
    let tour = Tour::start(Extras::default());
    let lines = block_on(transcript(&tour.url("mysql://USER:PASSWORD@ADDRESS/_vt"))).unwrap();
    tour.judge(&lines.join("\n"));
}
