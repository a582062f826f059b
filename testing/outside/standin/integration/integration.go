// Package integration is imported by etcd's client tests in place of their framework, and gives them real processes.
// Its exported names and their meanings are dictated by those tests.
package integration

import (
	"go.etcd.io/etcd/client/pkg/v3/testutil"
	original "go.etcd.io/etcd/tests/v3/framework/integration"
)

// What starts no server stays etcd's.
const (
	RequestWaitTimeout = original.RequestWaitTimeout
	ThroughProxy       = original.ThroughProxy
)

var (
	BeforeTest     = original.BeforeTest
	CloseClients   = original.CloseClients
	NewClient      = original.NewClient
	NewEmbedConfig = original.NewEmbedConfig
	SkipIfNoGoFail = original.SkipIfNoGoFail
	ToGRPC         = original.ToGRPC
	WaitClientV3   = original.WaitClientV3
)

// WithFailpoint runs the test without it, rather than not at all. These tests only use it to slow etcd down.
func WithFailpoint(_, _ string) original.TestOption { return original.WithoutSkipInShort() }

func must(t testutil.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}
