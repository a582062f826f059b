// etcd3 logs in, watches and holds a lease through the leader's death.
import assert from "node:assert/strict";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Etcd3, EtcdAuthenticationFailedError, EtcdPermissionDeniedError } from "etcd3";

const TTL = 6;
const PATIENCE = 30;

function connect(password) {
  return new Etcd3({ hosts: process.env.MEMBERS.split(","), auth: { username: "app", password } });
}

async function eventually(attempt) {
  for (const deadline = Date.now() + PATIENCE * 1000; ; await sleep(100)) {
    try {
      return await attempt();
    } catch (failure) {
      if (Date.now() > deadline) throw failure;
    }
  }
}

await assert.rejects(connect("wrong").get("app/a").string(), EtcdAuthenticationFailedError);
const client = connect("secret");
await assert.rejects(client.get("other").string(), EtcdPermissionDeniedError);

const events = [];
const watcher = await client.watch().prefix("app/").create();
watcher.on("put", (kv) => events.push(`put ${kv.key}`));
watcher.on("delete", (kv) => events.push(`delete ${kv.key}`));
const expectEvents = (...wanted) => eventually(() => assert.deepEqual(events, wanted));

const lease = client.lease(TTL);
lease.on("lost", (reason) => assert.fail(reason));
await lease.put("app/held").value("1");
await expectEvents("put app/held");

console.log("kill the leader");
await once(process.stdin, "data");
// A call to the dead member may fail, and this one can be repeated without a second event.
await eventually(() => client.if("app/after", "Version", "==", 0).then(client.put("app/after").value("1")).commit());
await expectEvents("put app/held", "put app/after");

await sleep(2 * TTL * 1000);
const held = await eventually(() => client.get("app/held").exec());
assert.equal(held.kvs[0]?.lease, await lease.grant());
lease.release();
await expectEvents("put app/held", "put app/after", "delete app/held");
process.exit(0);
