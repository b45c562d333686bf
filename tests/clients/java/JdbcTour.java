import com.zaxxer.hikari.HikariDataSource;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Savepoint;
import java.util.Arrays;
import java.util.List;

/** The tour with a JDBC driver behind HikariCP: JdbcTour URL FETCH_SIZE. */
final class JdbcTour {
  public static void main(String[] args) throws SQLException {
    try (HikariDataSource pool = new HikariDataSource()) {
      pool.setJdbcUrl(args[0]);
      try (Connection db = pool.getConnection()) {
        reflect(db.getMetaData(), db.getCatalog());
        printRows(db, Integer.parseInt(args[1]));
        tour(db);
      }
    }
  }

  private static void reflect(DatabaseMetaData meta, String catalog) throws SQLException {
    ResultSet tables = meta.getTables(catalog, null, "vreplication", new String[] {"TABLE"});
    while (tables.next()) {
      String table = tables.getString("TABLE_NAME");
      ResultSet columns = meta.getColumns(catalog, null, table, "tags");
      while (columns.next()) {
        System.out.println("tags: " + columns.getString("TYPE_NAME").toLowerCase());
      }
      ResultSet indexes = meta.getIndexInfo(catalog, null, table, true, true);
      while (indexes.next()) {
        System.out.println("index: " + indexes.getString("INDEX_NAME"));
      }
      ResultSet keys = meta.getPrimaryKeys(catalog, null, table);
      while (keys.next()) {
        System.out.println("primary key: " + keys.getString("COLUMN_NAME"));
      }
      ResultSet privileges = meta.getColumnPrivileges(catalog, null, table, "%");
      while (privileges.next()) {
        if (privileges.getString("PRIVILEGE").equalsIgnoreCase("update")) {
          System.out.println("may update: " + privileges.getString("COLUMN_NAME"));
        }
      }
    }
  }

  private static void printRows(Connection db, int fetchSize) throws SQLException {
    PreparedStatement statement = prepare(db, System.getenv("EVERY_ROW"), "");
    statement.setFetchSize(fetchSize);
    ResultSet rows = statement.executeQuery();
    while (rows.next()) {
      Object[] values = new Object[rows.getMetaData().getColumnCount()];
      for (int i = 0; i < values.length; i++) {
        values[i] = rows.getObject(i + 1);
      }
      System.out.println("row: " + Arrays.deepToString(values));
    }
  }

  private static void tour(Connection db) throws SQLException {
    String query = "select * from vreplication where workflow = ? order by stream_key";
    ResultSet streams = prepare(db, query, "cust2cust").executeQuery();
    while (streams.next()) {
      System.out.printf(
          "read: %s %d %s%n",
          streams.getObject("stream_key"), streams.getObject("id"), streams.getObject("state"));
    }

    try {
      prepare(db, "update vreplication set tags = ?", "everything").executeUpdate();
    } catch (SQLException error) {
      System.out.println("refused: " + error.getErrorCode() + " " + error.getMessage());
    }

    System.out.println("tagged: " + tag(db, "cust2cust", "l'été\\🙂"));

    db.setAutoCommit(false);
    tag(db, "sales", "committed");
    Savepoint savepoint = db.setSavepoint();
    tag(db, "sales", "rolled-back");
    db.rollback(savepoint);
    System.out.println("before commit: " + tagsOf(db, "sales"));
    db.commit();

    tag(db, "pii_customer", "rolled-back");
    db.rollback();
    System.out.println("after rollback: " + tagsOf(db, "pii_customer"));

    // Connector/J rewrites a batch to one multi-statement only from four statements on.
    PreparedStatement batch = prepare(db, "update vreplication set tags = ? where stream_key = ?");
    for (String key : List.of("customer/-80/3", "customer/80-/3", "customer/0/0", "commerce/0/0")) {
      batch.setString(1, "saved");
      batch.setString(2, key);
      batch.addBatch();
    }
    System.out.println("batch: " + Arrays.toString(batch.executeBatch()));
    db.commit();
    edit(db);
  }

  /** Changes a row as a grid editor does, in a result that the evaluator has computed. */
  private static void edit(Connection db) throws SQLException {
    String query = "select stream_key, tags from vreplication where stream_key like '%/-80/3'";
    ResultSet row =
        db.createStatement(ResultSet.TYPE_SCROLL_INSENSITIVE, ResultSet.CONCUR_UPDATABLE)
            .executeQuery(query);
    row.next();
    // The row is read back from the table, where the tag has been tidied.
    row.updateString("tags", " saved, saved ");
    row.updateRow();
    row.refreshRow();
    System.out.println("edited: " + row.getString("tags"));
    db.commit();
  }

  private static int tag(Connection db, String workflow, String tags) throws SQLException {
    String update = "update vreplication set tags = ? where workflow = ?";
    return prepare(db, update, tags, workflow).executeUpdate();
  }

  private static String tagsOf(Connection db, String workflow) throws SQLException {
    String query = "select tags from vreplication where workflow = ? limit ?";
    ResultSet rows = prepare(db, query, workflow, 1).executeQuery();
    rows.next();
    return rows.getString(1);
  }

  /** The statement closes with its connection. */
  private static PreparedStatement prepare(Connection db, String sql, Object... values)
      throws SQLException {
    PreparedStatement statement = db.prepareStatement(sql);
    for (int i = 0; i < values.length; i++) {
      statement.setObject(i + 1, values[i]);
    }
    return statement;
  }
}
