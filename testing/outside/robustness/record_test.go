package robustness

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/etcd/tests/v3/robustness/client"
	"go.etcd.io/etcd/tests/v3/robustness/identity"
	"go.etcd.io/etcd/tests/v3/robustness/report"
	"go.etcd.io/etcd/tests/v3/robustness/traffic"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"quorate/outside/cluster"
)

const (
	// revisionsBetweenFaults is the progress that a healed cluster must make.
	revisionsBetweenFaults = 60
	electionTimeout        = 300 * time.Millisecond
)

// The log is kept short, so that a member which was away needs a snapshot.
var options = cluster.Options{Flags: []string{
	fmt.Sprint("--election-timeout=", electionTimeout.Milliseconds()), "--heartbeat-interval=30",
	"--watch-progress-notify-interval=100ms", "--snapshot-count=50", "--snapshot-catchup-entries=20",
}}

// record runs etcd's clients on a new cluster of three, through each fault in turn.
func record(t *testing.T, load traffic.Traffic, faults ...fault) []report.ClientReport {
	ctx, members := t.Context(), cluster.Start(t, 3, options)
	var urls []string
	for _, member := range members {
		urls = append(urls, member.ClientURL)
	}
	clients := client.NewSet(identity.NewIDProvider(), time.Now())
	require.NoError(t, traffic.CheckEmptyDatabaseAtStart(ctx, zap.NewNop(), urls, clients))

	lastRevision, watched := make(chan int64, 1), make(chan error, 1)
	go func() {
		watched <- client.CollectClusterWatchEvents(ctx, client.CollectClusterWatchEventsParam{
			Lg: zap.NewNop(), Endpoints: urls, MaxRevisionChan: lastRevision, ClientSet: clients,
		})
	}()
	var witnessed atomic.Int64
	witnessed.Store(1)
	witnessing, dismiss := context.WithCancel(ctx)
	defer dismiss()
	go witness(witnessing, newClient(t, clients, urls), &witnessed)
	awaitRevision := func(revision int64) {
		require.Eventually(t, func() bool { return witnessed.Load() >= revision },
			cluster.Patience, 10*time.Millisecond, "the cluster does not reach revision %d", revision)
	}

	finish := startTraffic(t, load, clients, urls, &witnessed)
	awaitRevision(revisionsBetweenFaults)
	for _, strike := range faults {
		first, err := cluster.Leader(members)
		require.NoError(t, err)
		heal := strike(t, slices.Concat(members[first:], members[:first]))
		time.Sleep(electionTimeout + rand.N(3*electionTimeout))
		heal()
		require.NoError(t, cluster.AwaitVoters(members))
		awaitRevision(witnessed.Load() + revisionsBetweenFaults)
	}
	finish()

	// Every member's watcher must get this far, and no write whose fate is open can be seen later.
	last, err := newClient(t, clients, urls).Put(ctx, "last", "write")
	require.NoError(t, err)
	awaitRevision(last.Header.Revision)
	dismiss()
	lastRevision <- last.Header.Revision
	select {
	case err := <-watched:
		require.NoError(t, err)
	case <-time.After(cluster.Patience):
		t.Fatal("a member's watcher does not get the last write")
	}
	return clients.Reports()
}

func startTraffic(t *testing.T, load traffic.Traffic, clients *client.ClientSet, urls []string, witnessed *atomic.Int64) (finish func()) {
	var running sync.WaitGroup
	ctx, finished := t.Context(), make(chan struct{})
	profile, storage := traffic.KeyValueMedium, traffic.NewKubernetesStorage()
	limiter := rate.NewLimiter(rate.Limit(profile.MaximalQPS), 100)
	require.NoError(t, traffic.SimulateKeyValueTraffic(ctx, &running, &profile, urls, clients, load, traffic.RunTrafficLoopParam{
		QPSLimiter: limiter, Storage: storage, Finish: finished, IDs: clients.IdentityProvider(),
		NonUniqueRequestConcurrencyLimiter: traffic.NewConcurrencyLimiter(profile.MaxNonUniqueRequestConcurrency),
	}))
	require.NoError(t, traffic.SimulateWatchTraffic(ctx, &running, &traffic.WatchDefault, urls, clients, load, traffic.RunWatchLoopParam{
		QPSLimiter: limiter, Storage: storage, Finish: finished, Config: traffic.WatchDefault, Logger: zap.NewNop(),
	}))
	compactor := newClient(t, clients, urls)
	running.Go(func() { compact(ctx, compactor, witnessed, finished) })
	return func() {
		close(finished)
		running.Wait()
	}
}

func newClient(t *testing.T, clients *client.ClientSet, urls []string) *client.RecordingClient {
	made, err := clients.NewClient(urls)
	require.NoError(t, err)
	return made
}
