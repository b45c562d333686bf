import io.vertx.core.Vertx;
import io.vertx.mysqlclient.MySQLConnection;
import io.vertx.mysqlclient.MySQLException;
import io.vertx.sqlclient.Cursor;
import io.vertx.sqlclient.Row;
import io.vertx.sqlclient.RowSet;
import io.vertx.sqlclient.SqlConnection;
import io.vertx.sqlclient.Transaction;
import io.vertx.sqlclient.Tuple;

/** The tour with Vert.x, which reads through a cursor: VertxTour URL. */
final class VertxTour {
  public static void main(String[] args) {
    Vertx vertx = Vertx.vertx();
    try {
      tour(MySQLConnection.connect(vertx, args[0]).await());
    } finally {
      vertx.close().await();
    }
  }

  private static void tour(SqlConnection db) {
    Cursor cursor = db.prepare(System.getenv("EVERY_ROW")).await().cursor(Tuple.of(""));
    do {
      RowSet<Row> batch = cursor.read(5).await();
      System.out.println("fetched: " + batch.size());
      batch.forEach(row -> System.out.println("row: " + row.deepToString()));
    } while (cursor.hasMore());

    String query = "select * from vreplication where workflow = ? order by stream_key";
    for (Row row : run(db, query, "cust2cust")) {
      System.out.printf(
          "read: %s %d %s%n",
          row.getString("stream_key"), row.getInteger("id"), row.getString("state"));
    }

    try {
      run(db, "update vreplication set tags = ?", "everything");
    } catch (MySQLException error) {
      System.out.println("refused: " + error.getErrorCode() + " " + error.getMessage());
    }

    System.out.println("tagged: " + tag(db, "cust2cust", "l'été\\🙂"));

    Transaction transaction = db.begin().await();
    tag(db, "sales", "committed");
    System.out.println("before commit: " + tagsOf(db, "sales"));
    transaction.commit().await();

    transaction = db.begin().await();
    tag(db, "pii_customer", "rolled-back");
    transaction.rollback().await();
    System.out.println("after rollback: " + tagsOf(db, "pii_customer"));
  }

  private static int tag(SqlConnection db, String workflow, String tags) {
    return run(db, "update vreplication set tags = ? where workflow = ?", tags, workflow).rowCount();
  }

  private static String tagsOf(SqlConnection db, String workflow) {
    String query = "select tags from vreplication where workflow = ? limit ?";
    return run(db, query, workflow, 1).iterator().next().getString(0);
  }

  private static RowSet<Row> run(SqlConnection db, String sql, Object... values) {
    return db.preparedQuery(sql).execute(Tuple.from(values)).await();
  }
}
