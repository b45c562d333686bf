import com.zaxxer.hikari.HikariDataSource;
import jakarta.persistence.Column;
import jakarta.persistence.Entity;
import jakarta.persistence.Id;
import jakarta.persistence.LockModeType;
import jakarta.persistence.Table;
import java.util.List;
import org.hibernate.JDBCException;
import org.hibernate.Session;
import org.hibernate.SessionFactory;
import org.hibernate.annotations.DynamicUpdate;
import org.hibernate.cfg.Configuration;

@Entity
@Table(name = "vreplication")
@DynamicUpdate
class Stream {
  @Id
  @Column(name = "stream_key")
  String key;

  int id;
  String keyspace;
  String workflow;
  String state;
  String tags;

  @Column(name = "rows_copied", updatable = false)
  long rowsCopied;
}

/** Saving this assigns a column that the stream keeps moving. */
@Entity
@Table(name = "vreplication")
class PlainStream {
  @Id
  @Column(name = "stream_key")
  String key;

  String tags;

  @Column(name = "rows_copied")
  long rowsCopied;
}

/** The tour with Hibernate on HikariCP: HibernateTour URL. */
final class HibernateTour {
  public static void main(String[] args) {
    try (HikariDataSource pool = new HikariDataSource()) {
      pool.setJdbcUrl(args[0]);
      Configuration configuration =
          new Configuration().addAnnotatedClass(Stream.class).addAnnotatedClass(PlainStream.class);
      configuration.getProperties().put("jakarta.persistence.nonJtaDataSource", pool);
      try (SessionFactory db = configuration.buildSessionFactory()) {
        db.getSchemaManager().validateMappedObjects();
        tour(db);
      }
    }
  }

  private static void tour(SessionFactory db) {
    for (Stream stream : db.fromSession(session -> streamsOf(session, "cust2cust"))) {
      System.out.printf("read: %s %d %s%n", stream.key, stream.id, stream.state);
    }

    try {
      String update = "update Stream set tags = 'everything'";
      db.inTransaction(session -> session.createMutationQuery(update).executeUpdate());
    } catch (JDBCException error) {
      System.out.println("refused: " + error.getErrorCode() + " " + error.getErrorMessage());
    }

    db.inTransaction(
        session -> System.out.println("tagged: " + tag(session, "cust2cust", "l'été\\🙂")));

    db.inTransaction(
        session -> {
          tag(session, "sales", "committed");
          System.out.println("before commit: " + streamsOf(session, "sales").get(0).tags);
        });

    db.inSession(
        session -> {
          session.beginTransaction();
          tag(session, "pii_customer", "rolled-back");
          session.getTransaction().rollback();
          System.out.println("after rollback: " + streamsOf(session, "pii_customer").get(0).tags);
        });

    db.inTransaction(
        session -> {
          session.find(Stream.class, "customer/-80/3").tags = "saved";
          LockModeType forUpdate = LockModeType.PESSIMISTIC_WRITE;
          session.find(Stream.class, "customer/80-/3", forUpdate).tags = "saved";
        });

    try {
      db.inTransaction(session -> session.find(PlainStream.class, "customer/-80/3").tags = "plain");
    } catch (JDBCException error) {
      System.out.println("every column: " + error.getErrorCode() + " " + error.getErrorMessage());
    }
  }

  private static List<Stream> streamsOf(Session session, String workflow) {
    return session
        .createSelectionQuery("from Stream where workflow = ?1 order by key", Stream.class)
        .setParameter(1, workflow)
        .setMaxResults(10)
        .getResultList();
  }

  private static int tag(Session session, String workflow, String tags) {
    return session
        .createMutationQuery("update Stream set tags = ?1 where workflow = ?2")
        .setParameter(1, tags)
        .setParameter(2, workflow)
        .executeUpdate();
  }
}
