// The tour with npm's `mysql`: mysql.js URL.
import { promisify } from "node:util";
import mysql from "mysql";

const db = mysql.createConnection(`${process.argv[2]}?charset=utf8mb4`);
const call = (method, ...values) => promisify(db[method]).apply(db, values);
const run = (sql, ...values) => call("query", sql, values);

// The driver takes `changedRows` from the text of the reply.
const tag = async (workflow, tags) =>
  (await run("update vreplication set tags = ? where workflow = ?", tags, workflow)).changedRows;
const tagsOf = async (workflow) =>
  (await run("select tags from vreplication where workflow = ? limit 1", workflow))[0].tags;

const query = "select * from vreplication where workflow = ? order by stream_key";
for (const stream of await run(query, "cust2cust")) {
  console.log("read:", stream.stream_key, stream.id.toFixed(), stream.state);
}

await run("update vreplication set tags = ?", "everything").catch((error) =>
  console.log("refused:", error.errno, error.sqlMessage),
);

console.log("tagged:", await tag("cust2cust", "l'été\\🙂"));

await call("beginTransaction");
await tag("sales", "committed");
console.log("before commit:", await tagsOf("sales"));
await call("commit");

await call("beginTransaction");
await tag("pii_customer", "rolled-back");
await call("rollback");
console.log("after rollback:", await tagsOf("pii_customer"));

console.log("changed again:", await tag("sales", "committed"));
await call("end");
