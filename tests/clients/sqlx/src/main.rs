//! The tour with sqlx: sqlx-tour URL.

use sqlx::mysql::MySqlDatabaseError;
use sqlx::{MySqlExecutor, MySqlPool, Result, query, query_as, query_scalar};

async fn tag(db: impl MySqlExecutor<'_>, workflow: &str, tags: &str) -> Result<u64> {
    let update = query("update vreplication set tags = ? where workflow = ?");
    Ok(update.bind(tags).bind(workflow).execute(db).await?.rows_affected())
}

async fn tags_of(db: impl MySqlExecutor<'_>, workflow: &str) -> Result<String> {
    let select = query_scalar("select tags from vreplication where workflow = ? limit ?");
    select.bind(workflow).bind(1).fetch_one(db).await
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let db = MySqlPool::connect(&std::env::args().nth(1).expect("a URL")).await?;

    let select = "select stream_key, id, state from vreplication where workflow = ? order by 1";
    let streams: Vec<(String, i32, String)> =
        query_as(select).bind("cust2cust").fetch_all(&db).await?;
    for (key, id, state) in streams {
        println!("read: {key} {id} {state}");
    }

    let outcome = query("update vreplication set tags = ?").bind("everything").execute(&db).await;
    if let Err(sqlx::Error::Database(error)) = outcome {
        let error = error.downcast::<MySqlDatabaseError>();
        println!("refused: {} {}", error.number(), error.message());
    }

    println!("tagged: {}", tag(&db, "cust2cust", r"l'été\🙂").await?);

    let mut transaction = db.begin().await?;
    tag(&mut *transaction, "sales", "committed").await?;
    println!("before commit: {}", tags_of(&mut *transaction, "sales").await?);
    transaction.commit().await?;

    let mut transaction = db.begin().await?;
    tag(&mut *transaction, "pii_customer", "rolled-back").await?;
    transaction.rollback().await?;
    println!("after rollback: {}", tags_of(&db, "pii_customer").await?);
    Ok(())
}
