// Prints the public strategy table. It knows nothing of pins: it reads `signals_current` where it once read `signals`.
import { MongoClient } from "mongodb";

const client = new MongoClient(process.env.DATABASE_URL);
try {
  const rows = client.db().collection("signals_current").find({ day: 249 }).sort({ equity: -1 }).limit(200);
  for await (const row of rows) console.log(row.strategy.padEnd(16), row.equity.toFixed(3));
} finally {
  await client.close();
}
