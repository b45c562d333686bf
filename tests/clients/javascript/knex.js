// The tour with knex: knex.js URL.
import knex from "knex";

const db = knex({ client: "mysql2", connection: process.argv[2] });

const streamsOf = (on, workflow) => on("vreplication").where({ workflow }).orderBy("stream_key");
const tag = (on, workflow, tags) => on("vreplication").where({ workflow }).update({ tags });

const hasTable = await db.schema.hasTable("vreplication");
if (hasTable && (await db.schema.hasColumn("vreplication", "tags"))) {
  console.log("tags:", (await db("vreplication").columnInfo("tags")).type);
}

for (const stream of await streamsOf(db, "cust2cust")) {
  console.log("read:", stream.stream_key, stream.id.toFixed(), stream.state);
}

await db("vreplication")
  .update({ tags: "everything" })
  .catch((error) => console.log("refused:", error.errno, error.sqlMessage));

console.log("tagged:", await tag(db, "cust2cust", "l'été\\🙂"));

await db.transaction(async (transaction) => {
  await tag(transaction, "sales", "committed");
  console.log("before commit:", (await streamsOf(transaction, "sales").first()).tags);
});

const transaction = await db.transaction();
await tag(transaction, "pii_customer", "rolled-back");
await transaction.rollback();
console.log("after rollback:", (await streamsOf(db, "pii_customer").first()).tags);
await db.destroy();
