// The tour with Bun's own client: bun bun.js URL [CERTIFICATE].
import { file, SQL } from "bun";

const [url, certificate] = process.argv.slice(2);
const security = certificate ? { tls: { ca: file(certificate) } } : { allowPublicKeyRetrieval: true };
const pool = new SQL({ url, max: 1, ...security });

const tag = async (db, workflow, tags) =>
  (await db`update vreplication set tags = ${tags} where workflow = ${workflow}`).affectedRows;
const tagsOf = async (db, workflow) =>
  (await db`select tags from vreplication where workflow = ${workflow} limit 1`)[0].tags;

for (const row of await pool.unsafe(process.env.EVERY_ROW, [""])) {
  console.log("row:", JSON.stringify(row));
}

const streams = pool`select * from vreplication where workflow = ${"cust2cust"} order by stream_key`;
for (const stream of await streams) {
  console.log("read:", stream.stream_key, stream.id.toFixed(), stream.state);
}

await pool`update vreplication set tags = ${"everything"}`.catch((error) =>
  console.log("refused:", error.errno, error.message),
);

console.log("tagged:", await tag(pool, "cust2cust", "l'été\\🙂"));

await pool.begin(async (db) => {
  await tag(db, "sales", "committed");
  console.log("before commit:", await tagsOf(db, "sales"));
});

const db = await pool.reserve();
await db`begin`.simple();
await tag(db, "pii_customer", "rolled-back");
await db`rollback`.simple();
db.release();
console.log("after rollback:", await tagsOf(pool, "pii_customer"));
await pool.close();
