// Package embed is imported by outside tests in place of etcd's, and starts a process where that starts a server within.
package embed

import (
	"fmt"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/client/pkg/v3/types"
	original "go.etcd.io/etcd/server/v3/embed"

	"quorate/outside/cluster"
)

// What starts no server stays etcd's.
type Config = original.Config

const DefaultMaxTxnOps = original.DefaultMaxTxnOps

var (
	NewConfig           = original.NewConfig
	NewZapLoggerBuilder = original.NewZapLoggerBuilder
)

// Etcd and Server have only what the tests call.
type Etcd struct{ Server *Server }

type Server struct {
	process    *cluster.Process
	clientURLs []string
	failures   chan error
}

// StartEtcd honours the fields that the tests set, and returns once the server answers.
func StartEtcd(config *Config) (*Etcd, error) {
	var certificates *transport.TLSInfo
	if !config.ClientTLSInfo.Empty() {
		certificates = &config.ClientTLSInfo
	}
	flags := append(cluster.TLSFlags("", certificates),
		"--name="+config.Name,
		"--listen-client-urls="+types.URLs(config.ListenClientUrls).String(),
		"--advertise-client-urls="+types.URLs(config.AdvertiseClientUrls).String(),
		"--listen-peer-urls="+types.URLs(config.ListenPeerUrls).String(),
		"--initial-advertise-peer-urls="+types.URLs(config.AdvertisePeerUrls).String(),
		"--initial-cluster="+config.InitialCluster,
		fmt.Sprint("--unsafe-no-fsync=", config.UnsafeNoFsync),
		fmt.Sprint("--quota-backend-bytes=", config.QuotaBackendBytes),
		fmt.Sprint("--snapshot-count=", config.SnapshotCount),
	)
	if interval := config.WatchProgressNotifyInterval; interval != 0 {
		flags = append(flags, fmt.Sprint("--watch-progress-notify-interval=", interval))
	}
	process, err := cluster.NewProcess(flags...)
	if err != nil {
		return nil, err
	}
	urls := types.URLs(config.AdvertiseClientUrls).StringSlice()
	probe, err := cluster.NewProbe(urls[0], certificates)
	if err != nil {
		return nil, err
	}
	defer probe.Close()
	if err := process.Start(); err != nil {
		return nil, err
	}
	return &Etcd{&Server{process, urls, make(chan error)}}, process.Await(cluster.Reads(probe))
}

func (e *Etcd) Close() {
	e.Server.Stop()
	close(e.Server.failures)
}

// Err yields nothing: a server that dies fails the test's next call.
func (e *Etcd) Err() <-chan error { return e.Server.failures }

func (s *Server) Stop()                { s.process.Wipe() }
func (s *Server) Cluster() *Server     { return s }
func (s *Server) ClientURLs() []string { return s.clientURLs }

func (s *Server) ReadyNotify() <-chan struct{} {
	ready := make(chan struct{})
	close(ready)
	return ready
}
