package cluster

import (
	"context"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// NewProbe is a client for waiting on a server. gRPC's own pause between dials would add a second to each start.
func NewProbe(url string, certificates *transport.TLSInfo) (*clientv3.Client, error) {
	const pause = 10 * time.Millisecond
	config := clientv3.Config{
		Endpoints: []string{url},
		Logger:    zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: pause, MaxDelay: pause, Multiplier: 1},
			MinConnectTimeout: Patience,
		})},
	}
	if certificates != nil {
		var err error
		if config.TLS, err = certificates.ClientConfig(); err != nil {
			return nil, err
		}
	}
	return clientv3.New(config)
}

// Reads is an attempt that succeeds once the client's server answers a read.
func Reads(client *clientv3.Client, options ...clientv3.OpOption) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := client.Get(ctx, "probe", options...)
		return err
	}
}

// TLSFlags takes the prefix "" for the client port and "peer-" for the other.
func TLSFlags(prefix string, certificates *transport.TLSInfo) []string {
	if certificates == nil {
		return nil
	}
	flags := []string{
		"--" + prefix + "cert-file=" + certificates.CertFile,
		"--" + prefix + "key-file=" + certificates.KeyFile,
		"--" + prefix + "trusted-ca-file=" + certificates.TrustedCAFile,
	}
	if certificates.ClientCertAuth {
		flags = append(flags, "--"+prefix+"client-cert-auth")
	}
	return flags
}
