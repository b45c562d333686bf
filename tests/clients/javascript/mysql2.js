// The tour with mysql2: mysql2.js URL METHOD, where `query` sends text and `execute` prepares.
import mysql from "mysql2/promise";

const [url, method] = process.argv.slice(2);
const db = await mysql.createConnection(url);
const run = async (sql, ...values) => (await db[method](sql, values))[0];

const tag = async (workflow, tags) =>
  (await run("update vreplication set tags = ? where workflow = ?", tags, workflow)).affectedRows;
const tagsOf = async (workflow) =>
  (await run("select tags from vreplication where workflow = ? limit 1", workflow))[0].tags;

for (const row of await run(process.env.EVERY_ROW, "")) {
  console.log("row:", JSON.stringify(row));
}

const query = "select * from vreplication where workflow = ? order by stream_key";
for (const stream of await run(query, "cust2cust")) {
  console.log("read:", stream.stream_key, stream.id.toFixed(), stream.state);
}

await run("update vreplication set tags = ?", "everything").catch((error) =>
  console.log("refused:", error.errno, error.message),
);

console.log("tagged:", await tag("cust2cust", "l'été\\🙂"));

await db.beginTransaction();
await tag("sales", "committed");
console.log("before commit:", await tagsOf("sales"));
await db.commit();

for (const abandon of [() => db.rollback(), () => db.reset(), () => db.changeUser({})]) {
  await db.beginTransaction();
  await tag("pii_customer", "rolled-back");
  await abandon();
  await db.commit();
}
console.log("after rollback:", await tagsOf("pii_customer"));
await db.end();
