// The tour with Sequelize: sequelize.js URL.
import { DataTypes, Sequelize } from "sequelize";

const sequelize = new Sequelize(process.argv[2], { logging: false });

const Stream = sequelize.define(
  "Stream",
  {
    stream_key: { type: DataTypes.STRING(600), primaryKey: true },
    id: DataTypes.INTEGER,
    keyspace: DataTypes.STRING,
    workflow: DataTypes.STRING(1000),
    state: DataTypes.STRING(100),
    pos: DataTypes.TEXT,
    tags: DataTypes.STRING(1024),
  },
  { tableName: "vreplication", timestamps: false },
);

const streamsOf = (workflow, transaction) =>
  Stream.findAll({ where: { workflow }, order: ["stream_key"], transaction });
const tag = async (workflow, tags, transaction) =>
  (await Stream.update({ tags }, { where: { workflow }, transaction }))[0];

await sequelize.authenticate();
await sequelize.sync(); // Finds the table and its indexes, and so creates nothing.
const columns = await sequelize.getQueryInterface().describeTable("vreplication");
console.log("primary key:", ...Object.keys(columns).filter((name) => columns[name].primaryKey));

for (const stream of await streamsOf("cust2cust")) {
  console.log("read:", stream.stream_key, stream.id.toFixed(), stream.state);
}

await Stream.update({ tags: "everything" }, { where: {} }).catch((error) =>
  console.log("refused:", error.parent.errno, error.message),
);

console.log("tagged:", await tag("cust2cust", "l'été\\🙂"));

await sequelize.transaction(async (transaction) => {
  await tag("sales", "committed", transaction);
  console.log("before commit:", (await streamsOf("sales", transaction))[0].tags);
});

const transaction = await sequelize.transaction();
await tag("pii_customer", "rolled-back", transaction);
await transaction.rollback();
console.log("after rollback:", (await streamsOf("pii_customer"))[0].tags);

for (const stream of await streamsOf("move_events")) {
  stream.tags = "saved";
  await stream.save();
}
await sequelize.close();
