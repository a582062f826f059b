package integration

import (
	"math/rand/v2"
	"sync"

	"go.etcd.io/etcd/client/pkg/v3/testutil"
	clientv3 "go.etcd.io/etcd/client/v3"
)

func (c *Cluster) Client(member int) *clientv3.Client { return c.Members[member].Client }
func (c *Cluster) RandClient() *clientv3.Client       { return c.Client(rand.N(len(c.Members))) }

// TakeClient leaves the closing to the test.
func (c *Cluster) TakeClient(member int) { c.Members[member].Client = nil }

func (c *Cluster) ClusterClient(t testutil.TB) (*clientv3.Client, error) {
	var urls []string
	for _, member := range c.Members {
		urls = append(urls, member.GRPCURL)
	}
	client, err := c.newClient(urls...)
	if err == nil {
		t.Cleanup(func() { client.Close() })
	}
	return client, err
}

func MakeSingleNodeClients(t testutil.TB, c *Cluster, made *[]*clientv3.Client) func() *clientv3.Client {
	return c.clientMaker(t, c.Members[:1], made)
}

func MakeMultiNodeClients(t testutil.TB, c *Cluster, made *[]*clientv3.Client) func() *clientv3.Client {
	return c.clientMaker(t, c.Members, made)
}

func (c *Cluster) clientMaker(t testutil.TB, among []*Member, made *[]*clientv3.Client) func() *clientv3.Client {
	var mutex sync.Mutex
	return func() *clientv3.Client {
		mutex.Lock()
		defer mutex.Unlock()
		client, err := c.newClient(among[rand.N(len(among))].GRPCURL)
		must(t, err)
		*made = append(*made, client)
		return client
	}
}

func (c *Cluster) newClient(urls ...string) (_ *clientv3.Client, err error) {
	config := clientv3.Config{
		Endpoints:          urls,
		MaxCallSendMsgSize: c.config.ClientMaxCallSendMsgSize,
		MaxCallRecvMsgSize: c.config.ClientMaxCallRecvMsgSize,
	}
	if c.config.ClientTLS != nil {
		if config.TLS, err = c.config.ClientTLS.ClientConfig(); err != nil {
			return nil, err
		}
	}
	return clientv3.New(config)
}
