package integration

import (
	"cmp"
	"fmt"
	"reflect"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"

	"quorate/outside/cluster"
)

// The tests' sleeps and deadlines are made for these timers.
const (
	tickMillis    = 10
	electionTicks = 10
)

// ClusterConfig has only the fields that are honoured, so that a test which needs another does not compile.
type ClusterConfig struct {
	Size                        int
	UseBridge                   bool
	ClientTLS, PeerTLS          *transport.TLSInfo
	ClientMaxCallSendMsgSize    int
	ClientMaxCallRecvMsgSize    int
	DisableStrictReconfigCheck  bool
	GRPCKeepAliveMinTime        time.Duration
	MaxLearners                 int
	MaxRequestBytes             uint
	QuotaBackendBytes           int64
	SnapshotCatchUpEntries      uint64
	SnapshotCount               uint64
	WatchProgressNotifyInterval time.Duration
}

func (c *ClusterConfig) options() cluster.Options {
	var flags []string
	for name, value := range map[string]any{
		"heartbeat-interval":       tickMillis,
		"election-timeout":         tickMillis * electionTicks,
		"bcrypt-cost":              4,
		"grpc-keepalive-min-time":  c.GRPCKeepAliveMinTime,
		"max-learners":             c.MaxLearners,
		"max-request-bytes":        c.MaxRequestBytes,
		"quota-backend-bytes":      c.QuotaBackendBytes,
		"snapshot-catchup-entries": c.SnapshotCatchUpEntries,
		"snapshot-count":           c.SnapshotCount,
		// Some tests set this through a variable of the server that they take to be in their process.
		"watch-progress-notify-interval": cmp.Or(c.WatchProgressNotifyInterval, v3rpc.GetProgressReportInterval()),
	} {
		if !reflect.ValueOf(value).IsZero() {
			flags = append(flags, fmt.Sprintf("--%s=%v", name, value))
		}
	}
	flags = append(flags, fmt.Sprint("--strict-reconfig-check=", !c.DisableStrictReconfigCheck))
	return cluster.Options{Flags: flags, ClientTLS: c.ClientTLS, PeerTLS: c.PeerTLS}
}
