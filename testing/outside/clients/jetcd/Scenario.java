import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.SECONDS;

import io.etcd.jetcd.ByteSequence;
import io.etcd.jetcd.Client;
import io.etcd.jetcd.KV;
import io.etcd.jetcd.Watch;
import io.etcd.jetcd.op.Cmp;
import io.etcd.jetcd.op.CmpTarget;
import io.etcd.jetcd.op.Op;
import io.etcd.jetcd.options.PutOption;
import io.etcd.jetcd.options.WatchOption;
import io.etcd.jetcd.support.Observers;
import java.util.Objects;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeoutException;

/** jetcd logs in, watches and holds a lease through the leader's death. */
public class Scenario {
  static final int TTL = 6;
  static final int PATIENCE = 30;

  public static void main(String[] arguments) {
    // The client's threads would keep the process alive.
    try {
      run();
      System.exit(0);
    } catch (Throwable failure) {
      failure.printStackTrace();
      System.exit(1);
    }
  }

  static void run() throws Exception {
    expectRefusal(connect("wrong").getKVClient().get(bytes("app/a")), "authentication failed");
    Client client = connect("secret");
    KV kv = client.getKVClient();
    expectRefusal(kv.get(bytes("other")), "permission denied");

    BlockingQueue<String> events = new LinkedBlockingQueue<>();
    long revision = await(kv.get(bytes("app/a"))).getHeader().getRevision();
    WatchOption fromNow = WatchOption.builder().isPrefix(true).withRevision(revision + 1).build();
    client.getWatchClient().watch(bytes("app/"), fromNow, Watch.listener(response -> response.getEvents()
        .forEach(event -> events.add(event.getEventType() + " " + event.getKeyValue().getKey()))));

    long lease = await(client.getLeaseClient().grant(TTL)).getID();
    var renewals = client.getLeaseClient().keepAlive(lease, Observers.observer(renewal -> {}));
    await(kv.put(bytes("app/held"), bytes("1"), PutOption.builder().withLeaseId(lease).build()));
    expect("PUT app/held", events.poll(PATIENCE, SECONDS));

    System.out.println("kill the leader");
    System.in.read();
    create(kv, bytes("app/after"));
    expect("PUT app/after", events.poll(PATIENCE, SECONDS));

    expect(null, events.poll(2 * TTL, SECONDS));
    expect(lease, await(kv.get(bytes("app/held"))).getKvs().get(0).getLease());
    renewals.close();
    expect("DELETE app/held", events.poll(PATIENCE, SECONDS));
  }

  static Client connect(String password) {
    String[] urls = ("http://" + System.getenv("MEMBERS").replace(",", ",http://")).split(",");
    return Client.builder().endpoints(urls).user(bytes("app")).password(bytes(password)).build();
  }

  /** A call to the dead member may fail, and this one can be repeated without a second event. */
  static void create(KV kv, ByteSequence key) throws Exception {
    for (int tries = 1; ; tries++) {
      try {
        kv.txn().If(new Cmp(key, Cmp.Op.EQUAL, CmpTarget.version(0)))
            .Then(Op.put(key, bytes("1"), PutOption.DEFAULT)).commit().get(2, SECONDS);
        return;
      } catch (ExecutionException | TimeoutException failure) {
        if (tries == PATIENCE) throw failure;
        Thread.sleep(500);
      }
    }
  }

  static void expectRefusal(CompletableFuture<?> call, String words) throws Exception {
    try {
      throw new AssertionError("not refused: " + await(call));
    } catch (ExecutionException refusal) {
      for (Throwable cause = refusal; cause != null; cause = cause.getCause()) {
        if (cause.toString().contains(words)) return;
      }
      throw refusal;
    }
  }

  static void expect(Object wanted, Object got) {
    if (!Objects.equals(wanted, got)) throw new AssertionError("wanted " + wanted + ", got " + got);
  }

  static <T> T await(CompletableFuture<T> call) throws Exception {
    return call.get(PATIENCE, SECONDS);
  }

  static ByteSequence bytes(String text) {
    return ByteSequence.from(text, UTF_8);
  }
}
